#include "memory.hpp"

#include <sys/mman.h>

#define VMA_IMPLEMENTATION
#include <vk_mem_alloc.h>
#undef VMA_IMPLEMENTATION

namespace gcrun {

constexpr uint64_t BLOCK_BYTES = 64 << 20;
constexpr uint64_t GRANULE = 256;  // of a buffer's size and address

static void check(VkResult result, const char* call) { kp::checkResult(vk::Result(result), call); }

// When its mmap fails, lavapipe reports success and hands out mmap's answer.
static VkResult mapMemory(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size,
                          VkMemoryMapFlags flags, void** address) {
    const VkResult result = VULKAN_HPP_DEFAULT_DISPATCHER.vkMapMemory(device, memory, offset, size, flags, address);
    if (result == VK_SUCCESS && *address && *address != MAP_FAILED) return result;
    *address = nullptr;
    return result == VK_ERROR_DEVICE_LOST ? result : VK_ERROR_OUT_OF_HOST_MEMORY;
}

VmaAllocator createAllocator(vk::Instance instance, vk::PhysicalDevice physical, vk::Device device, bool hasAddresses) {
    VmaVulkanFunctions functions{};
    functions.vkGetInstanceProcAddr = VULKAN_HPP_DEFAULT_DISPATCHER.vkGetInstanceProcAddr;
    functions.vkGetDeviceProcAddr = VULKAN_HPP_DEFAULT_DISPATCHER.vkGetDeviceProcAddr;
    functions.vkMapMemory = mapMemory;
    VmaAllocatorCreateInfo info{};
    if (hasAddresses) info.flags = VMA_ALLOCATOR_CREATE_BUFFER_DEVICE_ADDRESS_BIT;
    info.instance = instance;
    info.physicalDevice = physical;
    info.device = device;
    info.vulkanApiVersion = VK_API_VERSION_1_1;
    info.preferredLargeHeapBlockSize = BLOCK_BYTES;
    info.pVulkanFunctions = &functions;
    VmaAllocator allocator;
    check(vmaCreateAllocator(&info, &allocator), "createAllocator");
    return allocator;
}

Buffer::Buffer(std::shared_ptr<Context> owner, uint64_t bytes, uint32_t memoryFlags, bool dedicated)
    : Memory(std::move(owner)), size((bytes + GRANULE - 1) / GRANULE * GRANULE) {
    if (!size) throw std::invalid_argument("a buffer cannot be empty");
    using Usage = vk::BufferUsageFlagBits;
    auto usage = Usage::eStorageBuffer | Usage::eUniformBuffer | Usage::eTransferSrc | Usage::eTransferDst |
                 Usage::eStorageTexelBuffer | Usage::eUniformTexelBuffer | Usage::eIndirectBuffer;
    if (context->getAddress) usage |= Usage::eShaderDeviceAddress;
    const VkBufferCreateInfo info = vk::BufferCreateInfo({}, size, usage);
    VmaAllocationCreateInfo wanted{};
    wanted.requiredFlags = memoryFlags;
    if (dedicated) wanted.flags |= VMA_ALLOCATION_CREATE_DEDICATED_MEMORY_BIT;
    if (memoryFlags & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) wanted.flags |= VMA_ALLOCATION_CREATE_MAPPED_BIT;
    VmaAllocationInfo made;
    check(vmaCreateBufferWithAlignment(context->allocator, &info, &wanted, GRANULE, &buffer, &allocation, &made),
          "createBuffer");
    address = made.pMappedData;
}

vk::Buffer Buffer::handle() const {
    requireAlive();
    return vk::Buffer(buffer);
}

uint64_t Buffer::deviceAddress() const {
    if (!context->getAddress) throw std::runtime_error("this device's buffers have no addresses");
    const VkBufferDeviceAddressInfo info = vk::BufferDeviceAddressInfo(handle());
    return context->getAddress(*context->device, &info);
}

char* Buffer::mapped() const {
    requireAlive();
    if (!address) throw std::runtime_error("the host cannot see this buffer");
    return static_cast<char*>(address);
}

void Buffer::flush(uint64_t offset, uint64_t bytes) const {
    requireAlive();
    check(vmaFlushAllocation(context->allocator, allocation, offset, bytes), "flushMappedMemoryRanges");
}

void Buffer::invalidate(uint64_t offset, uint64_t bytes) const {
    requireAlive();
    check(vmaInvalidateAllocation(context->allocator, allocation, offset, bytes), "invalidateMappedMemoryRanges");
}

}  // namespace gcrun
