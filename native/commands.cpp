#include "commands.hpp"

namespace gcrun {

void Command::touch(const Range& range, bool writes) {
    const auto& [buffer, offset, size] = range;
    buffer->requireAlive();
    if (!size || offset > buffer->size || size > buffer->size - offset)
        throw std::invalid_argument("a range is empty or lies outside its buffer");
    accesses.push_back({buffer, writes});
}

Dispatch::Dispatch(std::shared_ptr<Program> owner, const std::vector<Range>& ranges, std::string bytes,
                   const kp::Workgroup& groups)
    : program(std::move(owner)), push(std::move(bytes)), groups(groups) {
    push.resize(program->pushBytes);
    accesses.reserve(ranges.size());
    for (size_t i = 0; i < ranges.size(); ++i) touch(ranges[i], program->slots.at(i).writable);
    bound = program->bind(ranges);
}

void Dispatch::record(const vk::CommandBuffer& commands) { program->record(commands, bound->set, push, groups); }

Copy::Copy(const Range& source, const Range& target)
    : region(std::get<1>(source), std::get<1>(target), std::min(std::get<2>(source), std::get<2>(target))) {
    touch(source, false);
    touch(target, true);
}

void Copy::record(const vk::CommandBuffer& commands) {
    commands.copyBuffer(accesses[0].buffer->handle(), accesses[1].buffer->handle(), region);
}

Update::Update(std::shared_ptr<Buffer> buffer, uint64_t offset, std::string data)
    : offset(offset), bytes(std::move(data)) {
    touch({std::move(buffer), offset, bytes.size()}, true);
}

void Update::record(const vk::CommandBuffer& commands) {
    commands.updateBuffer(accesses[0].buffer->handle(), offset, bytes.size(), bytes.data());
}

void Barrier::record(const vk::CommandBuffer& commands) {
    using Stage = vk::PipelineStageFlagBits;
    using Flag = vk::AccessFlagBits;
    const vk::PipelineStageFlags stages = Stage::eComputeShader | Stage::eTransfer;
    const vk::AccessFlags writes = Flag::eShaderWrite | Flag::eTransferWrite;
    vk::MemoryBarrier barrier(writes, writes | Flag::eShaderRead | Flag::eUniformRead | Flag::eTransferRead);
    if (toHost) barrier.dstAccessMask |= Flag::eHostRead;
    commands.pipelineBarrier(stages, toHost ? stages | Stage::eHost : stages, {}, barrier, nullptr, nullptr);
}

void Timestamp::record(const vk::CommandBuffer& commands) {
    commands.resetQueryPool(timer->pool, index, 1);
    commands.writeTimestamp(vk::PipelineStageFlagBits::eBottomOfPipe, timer->pool, index);
}

}  // namespace gcrun
