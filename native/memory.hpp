// Buffers, in memory that Vulkan Memory Allocator shares out.
#pragma once

#include "context.hpp"

#include <tuple>

namespace gcrun {

VmaAllocator createAllocator(vk::Instance instance, vk::PhysicalDevice physical, vk::Device device, bool hasAddresses);

// A buffer or an image.
class Memory : public Resource {
public:
    using Resource::Resource;

    // Between which two barriers it was last read and written.
    uint64_t readEpoch = 0, writeEpoch = 0;

protected:
    VmaAllocation allocation = nullptr;
};

class Buffer final : public Memory {
public:
    // Memory with the host-visible flag stays mapped. A `dedicated` buffer shares no allocation.
    Buffer(std::shared_ptr<Context> context, uint64_t size, uint32_t memoryFlags, bool dedicated);
    ~Buffer() override { release(); }

    vk::Buffer handle() const;
    uint64_t deviceAddress() const;
    char* mapped() const;
    // After the host writes, and before it reads. Both do nothing in coherent memory.
    void flush(uint64_t offset, uint64_t bytes) const;
    void invalidate(uint64_t offset, uint64_t bytes) const;

    const uint64_t size;

private:
    void destroyHandles() override { vmaDestroyBuffer(context->allocator, buffer, allocation); }

    VkBuffer buffer = VK_NULL_HANDLE;
    void* address = nullptr;
};

// A buffer, an offset and a size.
using Range = std::tuple<std::shared_ptr<Buffer>, uint64_t, uint64_t>;

}  // namespace gcrun
