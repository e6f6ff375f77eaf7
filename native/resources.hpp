// Kompute's Algorithm as gcrun's program, and a GPU stopwatch.
#pragma once

#include "images.hpp"

#include <kompute/Algorithm.hpp>

#include <map>
#include <variant>

namespace gcrun {

struct Slot {
    vk::DescriptorType type;
    uint32_t count;
    bool writable;
};

// A dispatch has one for each descriptor of each slot, in order.
using Descriptor = std::variant<Range, std::shared_ptr<View>>;

// A descriptor set that has been written. Dispatches on the same descriptors share one.
struct BoundSet {
    vk::DescriptorSet set;
    std::vector<std::array<uint64_t, 3>> key;  // each one's serial, offset and size
};

// One pipeline for any buffers: each dispatch borrows a descriptor set from it.
class Program final : public Resource, public kp::Algorithm {
public:
    // `cached` is what `cacheData` gave for an earlier build, or empty.
    Program(std::shared_ptr<Context> context, const std::string& spirv, std::string entryPoint,
            std::vector<Slot> slots, uint32_t pushBytes, std::map<uint32_t, std::string> constants,
            uint32_t subgroupSize, bool fullSubgroups, bool noBoundsChecks, std::string cached,
            bool captureStatistics);
    ~Program() override { release(); }

    std::vector<uint8_t> cacheData() const;
    // Only with `captureStatistics`.
    nanobind::dict statistics() const;
    // The set must not outlive the program.
    std::shared_ptr<BoundSet> bind(const std::vector<Descriptor>& descriptors);
    // All of a dispatch but its grid.
    void recordBindings(const vk::CommandBuffer& commands, vk::DescriptorSet set, const std::string& push);

    const std::vector<Slot> slots;
    const uint32_t pushBytes;
    bool hasReferences = false;

private:
    void amendPipeline(vk::ComputePipelineCreateInfo& pipeline, vk::PipelineCacheCreateInfo& cache) override;
    void addPool();
    void destroyHandles() override;
    void forgetDevice() override { mDevice = nullptr; }

    std::string entryPoint, constantBytes, cached;
    vk::PipelineRobustnessCreateInfo robustness;
    std::vector<vk::SpecializationMapEntry> constantEntries;
    vk::SpecializationInfo specialization;
    vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo subgroupSize;
    bool fullSubgroups, captureStatistics;
    std::vector<vk::DescriptorPool> pools;
    std::vector<vk::DescriptorSet> freeSets;
    std::array<std::shared_ptr<BoundSet>, 4> recentSets;  // after freeSets, to which they return
    size_t setsWritten = 0;
};

// Two timestamps.
class Timer final : public Resource {
public:
    explicit Timer(std::shared_ptr<Context> context);
    ~Timer() override { release(); }

    std::pair<uint64_t, uint64_t> ticks() const;

    vk::QueryPool pool;

private:
    void destroyHandles() override { context->device->destroy(pool); }
};

}  // namespace gcrun
