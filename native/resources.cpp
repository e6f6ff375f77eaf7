#include "resources.hpp"

#include <algorithm>
#include <cstring>

namespace gcrun {

Program::Program(std::shared_ptr<Context> owner, const std::string& spirv, std::string entryPoint,
                 std::vector<Slot> slotList, uint32_t pushBytes,
                 std::map<uint32_t, std::string> constants, uint32_t subgroupSize, bool fullSubgroups,
                 bool noBoundsChecks, std::string cached, bool captureStatistics)
    : Resource(std::move(owner)),
      kp::Algorithm(context->device),
      slots(std::move(slotList)),
      pushBytes(pushBytes),
      entryPoint(std::move(entryPoint)),
      cached(std::move(cached)),
      subgroupSize(subgroupSize),
      fullSubgroups(fullSubgroups),
      captureStatistics(captureStatistics) {
    if (noBoundsChecks) robustness.setStorageBuffers(vk::PipelineRobustnessBufferBehavior::eDisabled);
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
        bindings.emplace_back(uint32_t(bindings.size()), slot.type, slot.count, vk::ShaderStageFlagBits::eCompute);
    mDescriptorSetLayout =
        std::make_shared<vk::DescriptorSetLayout>(mDevice->createDescriptorSetLayout({{}, bindings}));
    mFreeDescriptorSetLayout = true;

    nanobind::gil_scoped_release unlocked;  // the driver's compiler can take seconds
    createShaderModule();
    createPipeline();
    std::string().swap(this->cached);
}

void Program::amendPipeline(vk::ComputePipelineCreateInfo& pipeline, vk::PipelineCacheCreateInfo& cache) {
    vk::PipelineShaderStageCreateInfo& stage = pipeline.stage;
    specialization = vk::SpecializationInfo(uint32_t(constantEntries.size()), constantEntries.data(),
                                            constantBytes.size(), constantBytes.data());
    stage.setPName(entryPoint.c_str()).setPSpecializationInfo(&specialization);
    if (subgroupSize.requiredSubgroupSize) stage.setPNext(&subgroupSize);
    if (fullSubgroups) stage.setFlags(vk::PipelineShaderStageCreateFlagBits::eRequireFullSubgroups);
    if (robustness != vk::PipelineRobustnessCreateInfo()) pipeline.setPNext(&robustness);
    if (captureStatistics) pipeline.setFlags(vk::PipelineCreateFlagBits::eCaptureStatisticsKHR);
    if (!cached.empty()) cache.setInitialDataSize(cached.size()).setPInitialData(cached.data());
}

std::vector<uint8_t> Program::cacheData() const {
    requireAlive();
    return mDevice->getPipelineCacheData(*mPipelineCache);
}

nanobind::dict Program::statistics() const {
    requireAlive();
    if (!captureStatistics) throw std::runtime_error("the program was built without statistics");
    // Only the device's own entry points will do for an extension that the loader does not know.
    auto dispatcher = VULKAN_HPP_DEFAULT_DISPATCHER;
    dispatcher.vkGetPipelineExecutablePropertiesKHR =
        PFN_vkGetPipelineExecutablePropertiesKHR(mDevice->getProcAddr("vkGetPipelineExecutablePropertiesKHR"));
    dispatcher.vkGetPipelineExecutableStatisticsKHR =
        PFN_vkGetPipelineExecutableStatisticsKHR(mDevice->getProcAddr("vkGetPipelineExecutableStatisticsKHR"));
    using Executables = std::allocator<vk::PipelineExecutablePropertiesKHR>;
    using Statistics = std::allocator<vk::PipelineExecutableStatisticKHR>;
    using Format = vk::PipelineExecutableStatisticFormatKHR;
    nanobind::dict out;
    if (mDevice->getPipelineExecutablePropertiesKHR<Executables>({*mPipeline}, dispatcher).empty()) return out;
    for (const auto& each : mDevice->getPipelineExecutableStatisticsKHR<Statistics>({*mPipeline, 0}, dispatcher)) {
        const char* name = each.name.data();
        if (each.format == Format::eBool32) out[name] = bool(each.value.b32);
        if (each.format == Format::eInt64) out[name] = each.value.i64;
        if (each.format == Format::eUint64) out[name] = each.value.u64;
        if (each.format == Format::eFloat64) out[name] = each.value.f64;
    }
    return out;
}

void Program::addPool() {
    const uint32_t sets = 4u << std::min<size_t>(pools.size(), 8);
    std::vector<vk::DescriptorPoolSize> sizes;
    for (const Slot& slot : slots)
        if (slot.count) sizes.emplace_back(slot.type, sets * slot.count);
    if (sizes.empty()) sizes.emplace_back(vk::DescriptorType::eStorageBuffer, 1);
    pools.push_back(mDevice->createDescriptorPool({{}, sets, sizes}));
    const std::vector<vk::DescriptorSetLayout> layouts(sets, *mDescriptorSetLayout);
    freeSets = mDevice->allocateDescriptorSets({pools.back(), layouts});
}

std::shared_ptr<BoundSet> Program::bind(const std::vector<Descriptor>& descriptors) {
    requireAlive();
    std::vector<std::array<uint64_t, 3>> key;
    key.reserve(descriptors.size());
    for (const Descriptor& each : descriptors) {
        if (const Range* range = std::get_if<Range>(&each))
            key.push_back({std::get<0>(*range)->serial, std::get<1>(*range), std::get<2>(*range)});
        else
            key.push_back({std::get<1>(each)->serial, 0, 0});
    }
    for (const auto& recent : recentSets)
        if (recent && recent->key == key) return recent;

    if (freeSets.empty()) addPool();
    const vk::DescriptorSet set = freeSets.back();
    std::vector<vk::DescriptorBufferInfo> infos(descriptors.size());
    std::vector<vk::WriteDescriptorSet> writes;
    for (uint32_t binding = 0; binding < slots.size(); ++binding) {
        for (uint32_t element = 0; element < slots[binding].count; ++element) {
            const size_t i = writes.size();
            auto& write = writes.emplace_back(set, binding, element, 1, slots[binding].type);
            if (const Range* range = std::get_if<Range>(&descriptors[i])) {
                const auto& [buffer, offset, size] = *range;
                write.pBufferInfo = &(infos[i] = vk::DescriptorBufferInfo(buffer->handle(), offset, size));
            } else {
                const View& view = *std::get<1>(descriptors[i]);
                write.setPImageInfo(&view.image).setPTexelBufferView(&view.texels);
            }
        }
    }
    freeSets.pop_back();
    mDevice->updateDescriptorSets(writes, nullptr);
    const auto giveBack = [this](BoundSet* bound) {
        freeSets.push_back(bound->set);
        delete bound;
    };
    return recentSets[setsWritten++ % recentSets.size()] = {new BoundSet{set, std::move(key)}, giveBack};
}

void Program::recordBindings(const vk::CommandBuffer& commands, vk::DescriptorSet set, const std::string& push) {
    *mDescriptorSet = set;
    mPushConstantsData = const_cast<char*>(push.data());
    recordBindCore(commands);
    recordBindPush(commands);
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
