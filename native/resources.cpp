#include "resources.hpp"

#include <sys/mman.h>

#include <cstring>

namespace gcrun {

Buffer::Buffer(std::shared_ptr<Context> owner, uint64_t size, uint32_t memoryFlags)
    : Resource(std::move(owner)) {
    using Usage = vk::BufferUsageFlagBits;
    mPhysicalDevice = context->physical;
    mDevice = context->device;
    mTensorType = TensorTypes::eStorage;
    mDataType = TensorDataTypes::eUnsignedInt;
    mDataTypeMemorySize = 256;
    mSize = uint32_t((size + 255) / 256);
    mRawData = nullptr;
    mPrimaryBuffer = std::make_shared<vk::Buffer>();
    createBuffer(mPrimaryBuffer,
                 Usage::eStorageBuffer | Usage::eUniformBuffer | Usage::eTransferSrc | Usage::eTransferDst);
    mFreePrimaryBuffer = true;
    mPrimaryMemory = std::make_shared<vk::DeviceMemory>();
    const vk::MemoryPropertyFlags flags(memoryFlags);
    allocateBindMemory(mPrimaryBuffer, mPrimaryMemory, flags);
    mFreePrimaryMemory = true;
    if (!(flags & vk::MemoryPropertyFlagBits::eHostVisible)) return;
    mRawData = mDevice->mapMemory(*mPrimaryMemory, 0, VK_WHOLE_SIZE);
    // When its mmap fails, lavapipe reports success and hands out mmap's answer.
    if (!mRawData || mRawData == MAP_FAILED) kp::checkResult(vk::Result::eErrorOutOfHostMemory, "mapMemory");
}

vk::Buffer Buffer::handle() const {
    requireAlive();
    return *mPrimaryBuffer;
}

Program::Program(std::shared_ptr<Context> owner, const std::string& spirv, std::string entryPoint,
                 std::vector<Slot> slotList, uint32_t pushBytes,
                 std::map<uint32_t, std::string> constants, uint32_t subgroupSize, bool fullSubgroups)
    : Resource(std::move(owner)),
      kp::Algorithm(context->device),
      slots(std::move(slotList)),
      pushBytes(pushBytes),
      entryPoint(std::move(entryPoint)),
      subgroupSize(subgroupSize),
      fullSubgroups(fullSubgroups) {
    for (const auto& [id, bytes] : constants) {
        constantEntries.emplace_back(id, uint32_t(constantBytes.size()), bytes.size());
        constantBytes += bytes;
    }
    mSpirv.resize(spirv.size() / 4);
    std::memcpy(mSpirv.data(), spirv.data(), mSpirv.size() * 4);
    mPushConstantsSize = pushBytes;
    mPushConstantsDataTypeMemorySize = 1;
    mDescriptorSet = std::make_shared<vk::DescriptorSet>();

    std::vector<vk::DescriptorSetLayoutBinding> bindings;
    for (const Slot& slot : slots)
        bindings.emplace_back(uint32_t(bindings.size()), slot.type, 1, vk::ShaderStageFlagBits::eCompute);
    mDescriptorSetLayout =
        std::make_shared<vk::DescriptorSetLayout>(mDevice->createDescriptorSetLayout({{}, bindings}));
    mFreeDescriptorSetLayout = true;

    nanobind::gil_scoped_release unlocked;  // the driver's compiler can take seconds
    createShaderModule();
    createPipeline();
}

void Program::amendStage(vk::PipelineShaderStageCreateInfo& stage) {
    specialization = vk::SpecializationInfo(uint32_t(constantEntries.size()), constantEntries.data(),
                                            constantBytes.size(), constantBytes.data());
    stage.setPName(entryPoint.c_str()).setPSpecializationInfo(&specialization);
    if (subgroupSize.requiredSubgroupSize) stage.setPNext(&subgroupSize);
    if (fullSubgroups) stage.setFlags(vk::PipelineShaderStageCreateFlagBits::eRequireFullSubgroups);
}

void Program::addPool() {
    const uint32_t sets = 4u << std::min<size_t>(pools.size(), 8);
    std::vector<vk::DescriptorPoolSize> sizes;
    for (const Slot& slot : slots) sizes.emplace_back(slot.type, sets);
    if (sizes.empty()) sizes.emplace_back(vk::DescriptorType::eStorageBuffer, 1);
    pools.push_back(mDevice->createDescriptorPool({{}, sets, sizes}));
    const std::vector<vk::DescriptorSetLayout> layouts(sets, *mDescriptorSetLayout);
    freeSets = mDevice->allocateDescriptorSets({pools.back(), layouts});
}

vk::DescriptorSet Program::takeSet(const std::vector<Range>& ranges) {
    requireAlive();
    if (ranges.size() != slots.size()) throw std::invalid_argument("a dispatch needs a range per slot");
    std::vector<vk::DescriptorBufferInfo> infos;
    for (const auto& [buffer, offset, size] : ranges) infos.emplace_back(buffer->handle(), offset, size);
    if (freeSets.empty()) addPool();
    const vk::DescriptorSet set = freeSets.back();
    freeSets.pop_back();
    std::vector<vk::WriteDescriptorSet> writes;
    for (uint32_t i = 0; i < infos.size(); ++i)
        writes.emplace_back(set, i, 0, 1, slots[i].type, nullptr, &infos[i]);
    mDevice->updateDescriptorSets(writes, nullptr);
    return set;
}

void Program::record(const vk::CommandBuffer& commands, vk::DescriptorSet set, const std::string& push,
                     const kp::Workgroup& groups) {
    *mDescriptorSet = set;
    mPushConstantsData = const_cast<char*>(push.data());
    setWorkgroup(groups);
    recordBindCore(commands);
    recordBindPush(commands);
    recordDispatch(commands);
}

void Program::destroyHandles() {
    for (vk::DescriptorPool pool : pools) mDevice->destroy(pool);
    destroy();
}

Timer::Timer(std::shared_ptr<Context> owner) : Resource(std::move(owner)) {
    pool = context->device->createQueryPool({{}, vk::QueryType::eTimestamp, 2});
}

std::pair<uint64_t, uint64_t> Timer::ticks() const {
    requireAlive();
    uint64_t values[2];
    kp::checkResult(context->device->getQueryPoolResults(pool, 0, 2, sizeof values, values, sizeof values[0],
                                                         vk::QueryResultFlagBits::e64),
                    "getQueryPoolResults");
    return {values[0], values[1]};
}

}  // namespace gcrun
