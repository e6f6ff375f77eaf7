// The Vulkan instance and what it can tell of its devices.
#pragma once

#include <kompute/Core.hpp>
#include <nanobind/nanobind.h>

#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace gcrun {

// Feature structures, each as its structure type and its flags in order. The first is the core's.
using FeatureFlags = std::vector<std::pair<uint32_t, std::vector<bool>>>;

// Those structures in memory. All of Vulkan's are a header and then nothing but VkBool32s.
class FeatureChain {
public:
    explicit FeatureChain(const FeatureFlags& flags);
    vk::PhysicalDeviceFeatures2* head();
    FeatureFlags flags() const;

private:
    struct Link {
        VkBaseOutStructure header;
        VkBool32 flags[64];
        size_t count;
    };
    std::vector<Link> links;
};

// It is never destroyed: unloading a driver while its threads may still run is not safe.
class Instance {
public:
    Instance(const std::string& loader, const std::vector<std::string>& layers);

    vk::Instance handle() const { return instance; }
    size_t deviceCount() const { return devices.size(); }
    vk::PhysicalDevice device(size_t index) const { return devices.at(index); }
    nanobind::dict describe(size_t index) const;
    FeatureFlags features(size_t index, const FeatureFlags& wanted) const;
    // A properties structure whose `count` members have 32 bits each.
    std::vector<uint32_t> properties(size_t index, uint32_t structureType, size_t count) const;
    std::vector<std::vector<uint32_t>> matrixTiles(size_t index) const;
    // The features of a format in images and in buffers.
    std::pair<uint32_t, uint32_t> formatFeatures(size_t index, uint32_t format) const;
    // The most width, height, depth, layers and levels of such an image; zeros if there is none.
    std::array<uint32_t, 5> imageLimits(size_t index, const vk::ImageCreateInfo& info) const;
    // The layers' warnings and errors since the last call.
    std::vector<std::string> takeMessages();

private:
    struct Log {
        std::mutex mutex;
        std::vector<std::string> messages;
    };
    void listen();

    vk::Instance instance;
    uint32_t version;
    std::vector<vk::PhysicalDevice> devices;
    Log* log = new Log;  // the layers may write to it for as long as the process lives
};

}  // namespace gcrun
