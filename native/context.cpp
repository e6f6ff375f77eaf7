#include "context.hpp"

#include "memory.hpp"

#include <unistd.h>

namespace gcrun {

Context::Context(const Instance& instance, size_t index, uint32_t queueFamily,
                 const std::vector<std::string>& extensions, const FeatureFlags& features, bool hasAddresses)
    : physical(std::make_shared<vk::PhysicalDevice>(instance.device(index))),
      queueFamily(queueFamily),
      owner(getpid()) {
    std::vector<const char*> names;
    for (const std::string& extension : extensions) names.push_back(extension.c_str());
    const float priority = 1;
    vk::DeviceQueueCreateInfo queueInfo({}, queueFamily, 1, &priority);
    FeatureChain chain(features);
    vk::DeviceCreateInfo info;
    info.setQueueCreateInfos(queueInfo).setPEnabledExtensionNames(names).setPNext(chain.head());
    device = std::make_shared<vk::Device>(physical->createDevice(info));
    queue = std::make_shared<vk::Queue>(device->getQueue(queueFamily, 0));
    for (const char* name : {"vkGetBufferDeviceAddressKHR", "vkGetBufferDeviceAddress"})
        if (hasAddresses && !getAddress) getAddress = PFN_vkGetBufferDeviceAddress(device->getProcAddr(name));
    allocator = createAllocator(instance.handle(), *physical, *device, hasAddresses);
}

bool Context::usable() const { return !closed && owner == getpid(); }

void Context::close(bool idle) {
    if (!idle) closed = true;
    // Releasing one resource can drop the last reference to others.
    while (!resources.empty()) (*resources.begin())->release();
    if (usable()) {
        vmaDestroyAllocator(allocator);
        device->destroy();
    }
    closed = true;
}

static uint64_t resourcesMade = 0;

Resource::Resource(std::shared_ptr<Context> owner) : serial(++resourcesMade), context(std::move(owner)) {
    if (!context->usable()) throw std::runtime_error("the device is closed");
    context->resources.insert(this);
}

void Resource::release() {
    context->resources.erase(this);
    if (!std::exchange(alive, false)) return;
    if (context->usable()) destroyHandles();
    forgetDevice();
}

void Resource::requireAlive() const {
    if (!alive) throw std::runtime_error("a buffer, an image or a program was used after it was freed");
}

}  // namespace gcrun
