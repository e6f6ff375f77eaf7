#include "commands.hpp"

namespace gcrun {

using Stage = vk::PipelineStageFlagBits;
using Flag = vk::AccessFlagBits;
constexpr vk::PipelineStageFlags STAGES = Stage::eComputeShader | Stage::eTransfer;
constexpr vk::AccessFlags WRITES = Flag::eShaderWrite | Flag::eTransferWrite;
constexpr vk::AccessFlags READS = Flag::eShaderRead | Flag::eUniformRead | Flag::eTransferRead;

void Command::touch(const Range& range, bool writes) {
    const auto& [buffer, offset, size] = range;
    buffer->requireAlive();
    if (!size || offset > buffer->size || size > buffer->size - offset)
        throw std::invalid_argument("a range is empty or lies outside its buffer");
    accesses.push_back({buffer, writes});
}

Dispatch::Dispatch(std::shared_ptr<Program> owner, const std::vector<Descriptor>& descriptors, std::string bytes,
                   Grid groups)
    : program(std::move(owner)), push(std::move(bytes)), grid(std::move(groups)) {
    push.resize(program->pushBytes);
    touchesAll = program->hasReferences;
    accesses.reserve(descriptors.size());
    size_t next = 0;
    for (const Slot& slot : program->slots) {
        for (uint32_t element = 0; element < slot.count; ++element) {
            const Descriptor& each = descriptors.at(next++);
            if (const Range* range = std::get_if<Range>(&each)) {
                touch(*range, slot.writable);
            } else if (const auto& memory = views.emplace_back(std::get<1>(each))->memory) {
                memory->requireAlive();
                accesses.push_back({memory, slot.writable});
            }
        }
    }
    if (const Range* range = std::get_if<Range>(&grid)) touch(*range, false);
    bound = program->bind(descriptors);
}

void Dispatch::record(const vk::CommandBuffer& commands) {
    program->recordBindings(commands, bound->set, push);
    if (const Range* range = std::get_if<Range>(&grid)) {
        // The grid is read at an earlier stage than shaders run at, which other barriers leave free.
        commands.pipelineBarrier(STAGES, Stage::eDrawIndirect, {},
                                 vk::MemoryBarrier(WRITES, Flag::eIndirectCommandRead), nullptr, nullptr);
        commands.dispatchIndirect(std::get<0>(*range)->handle(), std::get<1>(*range));
    } else {
        program->setWorkgroup(std::get<0>(grid));
        program->recordDispatch(commands);
    }
}

Copy::Copy(const Range& from, const Range& to)
    : source(std::get<0>(from)->handle()),
      target(std::get<0>(to)->handle()),
      region(std::get<1>(from), std::get<1>(to), std::min(std::get<2>(from), std::get<2>(to))) {
    touch(from, false);
    touch(to, true);
}

void Copy::record(const vk::CommandBuffer& commands) { commands.copyBuffer(source, target, region); }

ImageCopy::ImageCopy(std::shared_ptr<Buffer> bytes, std::shared_ptr<Image> texels, uint32_t level,
                     const std::array<uint32_t, 3>& extent, bool toImage)
    : buffer(bytes->handle()),
      image(texels->handle()),
      region(0, 0, 0, {texels->whole.aspectMask, level, 0, texels->whole.layerCount}, {},
             {extent[0], extent[1], extent[2]}),
      toImage(toImage) {
    accesses = {{std::move(bytes), !toImage}, {std::move(texels), toImage}};
}

void ImageCopy::record(const vk::CommandBuffer& commands) {
    if (toImage)
        commands.copyBufferToImage(buffer, image, vk::ImageLayout::eGeneral, region);
    else
        commands.copyImageToBuffer(image, vk::ImageLayout::eGeneral, buffer, region);
}

Transition::Transition(std::shared_ptr<Image> image)
    : barrier({}, WRITES | READS, vk::ImageLayout::eUndefined, vk::ImageLayout::eGeneral, VK_QUEUE_FAMILY_IGNORED,
              VK_QUEUE_FAMILY_IGNORED, image->handle(), image->whole) {
    accesses.push_back({std::move(image), false});
}

void Transition::record(const vk::CommandBuffer& commands) {
    commands.pipelineBarrier(Stage::eTopOfPipe, STAGES, {}, nullptr, nullptr, barrier);
}

Update::Update(std::shared_ptr<Buffer> target, uint64_t offset, std::string data)
    : buffer(target->handle()), offset(offset), bytes(std::move(data)) {
    touch({std::move(target), offset, bytes.size()}, true);
}

void Update::record(const vk::CommandBuffer& commands) {
    commands.updateBuffer(buffer, offset, bytes.size(), bytes.data());
}

void Barrier::record(const vk::CommandBuffer& commands) {
    vk::MemoryBarrier barrier(WRITES, WRITES | READS);
    if (toHost) barrier.dstAccessMask |= Flag::eHostRead;
    commands.pipelineBarrier(STAGES, toHost ? STAGES | Stage::eHost : STAGES, {}, barrier, nullptr, nullptr);
}

void Timestamp::record(const vk::CommandBuffer& commands) {
    commands.resetQueryPool(timer->pool, index, 1);
    commands.writeTimestamp(vk::PipelineStageFlagBits::eBottomOfPipe, timer->pool, index);
}

}  // namespace gcrun
