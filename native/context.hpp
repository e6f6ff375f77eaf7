// A logical device, and the rule by which everything made on it ends.
#pragma once

#include "instance.hpp"

#include <sys/types.h>
#include <vk_mem_alloc.h>

#include <memory>
#include <unordered_set>

namespace gcrun {

class Resource;

class Context {
public:
    Context(const Instance& instance, size_t index, uint32_t queueFamily,
            const std::vector<std::string>& extensions, const FeatureFlags& features, bool hasAddresses);
    ~Context() { close(false); }

    // Ends every resource, then the device. Unless it is `idle`, they are left to the process's end.
    void close(bool idle);
    // False once closed, and in a forked child.
    bool usable() const;

    std::shared_ptr<vk::PhysicalDevice> physical;
    std::shared_ptr<vk::Device> device;
    std::shared_ptr<vk::Queue> queue;
    uint32_t queueFamily;
    VmaAllocator allocator = nullptr;
    PFN_vkGetBufferDeviceAddress getAddress = nullptr;  // where buffers have addresses

private:
    friend class Resource;
    std::unordered_set<Resource*> resources;
    pid_t owner;
    bool closed = false;
};

// Something with Vulkan handles. They end with it or with the device, whichever goes first, so
// Python may drop objects in any order. The GIL guards the bookkeeping.
class Resource {
public:
    explicit Resource(std::shared_ptr<Context> context);
    Resource(const Resource&) = delete;
    virtual ~Resource() { context->resources.erase(this); }

    // The most derived class's destructor must call this.
    void release();
    void requireAlive() const;

    const uint64_t serial;  // unlike a handle, never used again

protected:
    virtual void destroyHandles() = 0;
    // Keeps Kompute's own destructor away from the driver.
    virtual void forgetDevice() {}

    std::shared_ptr<Context> context;
    bool alive = true;
};

}  // namespace gcrun
