// Kompute's Tensor and Algorithm as gcrun's buffers and programs, and a GPU stopwatch.
#pragma once

#include "context.hpp"

#include <kompute/Algorithm.hpp>
#include <kompute/Tensor.hpp>

#include <map>
#include <tuple>

namespace gcrun {

class Buffer final : public Resource, public kp::Tensor {
public:
    // `size` is a multiple of 256. Memory with the host-visible flag stays mapped.
    Buffer(std::shared_ptr<Context> context, uint64_t size, uint32_t memoryFlags);
    ~Buffer() override { release(); }

    vk::Buffer handle() const;

    // Between which two barriers it was last read and written.
    uint64_t readEpoch = 0, writeEpoch = 0;

private:
    void destroyHandles() override { destroy(); }
    void forgetDevice() override { mDevice = nullptr; }
};

// A buffer, an offset and a size.
using Range = std::tuple<std::shared_ptr<Buffer>, uint64_t, uint64_t>;

struct Slot {
    vk::DescriptorType type;
    bool writable;
};

// One pipeline for any buffers: each dispatch borrows a descriptor set from it.
class Program final : public Resource, public kp::Algorithm {
public:
    Program(std::shared_ptr<Context> context, const std::string& spirv, std::string entryPoint,
            std::vector<Slot> slots, uint32_t pushBytes, std::map<uint32_t, std::string> constants,
            uint32_t subgroupSize, bool fullSubgroups);
    ~Program() override { release(); }

    vk::DescriptorSet takeSet(const std::vector<Range>& ranges);
    void returnSet(vk::DescriptorSet set) { freeSets.push_back(set); }
    void record(const vk::CommandBuffer& commands, vk::DescriptorSet set, const std::string& push,
                const kp::Workgroup& groups);

    const std::vector<Slot> slots;
    const uint32_t pushBytes;

private:
    void amendStage(vk::PipelineShaderStageCreateInfo& stage) override;
    void addPool();
    void destroyHandles() override;
    void forgetDevice() override { mDevice = nullptr; }

    std::string entryPoint, constantBytes;
    std::vector<vk::SpecializationMapEntry> constantEntries;
    vk::SpecializationInfo specialization;
    vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo subgroupSize;
    bool fullSubgroups;
    std::vector<vk::DescriptorPool> pools;
    std::vector<vk::DescriptorSet> freeSets;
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
