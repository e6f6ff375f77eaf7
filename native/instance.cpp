#include "instance.hpp"

#include <dlfcn.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>

VULKAN_HPP_DEFAULT_DISPATCH_LOADER_DYNAMIC_STORAGE

namespace gcrun {

FeatureChain::FeatureChain(const FeatureFlags& flags) : links(flags.size()) {
    for (size_t i = 0; i < links.size(); ++i) {
        const auto& [type, values] = flags[i];
        if (values.size() > std::size(links[i].flags)) throw std::length_error("too many features");
        links[i].header.sType = VkStructureType(type);
        links[i].header.pNext = i + 1 < links.size() ? &links[i + 1].header : nullptr;
        links[i].count = values.size();
        std::copy(values.begin(), values.end(), links[i].flags);
    }
}

vk::PhysicalDeviceFeatures2* FeatureChain::head() {
    return reinterpret_cast<vk::PhysicalDeviceFeatures2*>(&links.at(0));
}

FeatureFlags FeatureChain::flags() const {
    FeatureFlags result;
    for (const Link& link : links)
        result.emplace_back(link.header.sType, std::vector<bool>(link.flags, link.flags + link.count));
    return result;
}

Instance::Instance(const std::string& loader, const std::vector<std::string>& layers) {
    void* library = dlopen(loader.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!library) throw std::runtime_error(dlerror());
    auto lookup = reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(library, "vkGetInstanceProcAddr"));
    if (!lookup) throw std::runtime_error(loader + " is not a Vulkan loader");
    auto& dispatcher = VULKAN_HPP_DEFAULT_DISPATCHER;
    dispatcher.init(lookup);
    if (!dispatcher.vkEnumerateInstanceVersion) throw std::runtime_error(loader + " has only Vulkan 1.0");
    version = std::min(vk::enumerateInstanceVersion(), VK_API_VERSION_1_4);

    std::vector<const char*> layerNames, extensions;
    for (const std::string& layer : layers) layerNames.push_back(layer.c_str());
    if (!layers.empty()) extensions.push_back(VK_EXT_DEBUG_UTILS_EXTENSION_NAME);
    // The loader hides drivers such as MoltenVK unless they are asked for.
    vk::InstanceCreateFlags flags;
    for (const auto& offered : vk::enumerateInstanceExtensionProperties()) {
        if (std::strcmp(offered.extensionName, VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME)) continue;
        extensions.push_back(VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME);
        flags = vk::InstanceCreateFlagBits::eEnumeratePortabilityKHR;
    }
    vk::ApplicationInfo application("gcrun", 0, "Kompute", 0, version);
    instance = vk::createInstance({flags, &application, layerNames, extensions});
    // These entry points are the loader's own, so they serve every instance and device.
    dispatcher.init(instance);
    if (!layers.empty()) listen();
    devices = instance.enumeratePhysicalDevices();
}

void Instance::listen() {
    VkDebugUtilsMessengerCreateInfoEXT info{VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT};
    info.messageSeverity =
        VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT;
    info.messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT;
    info.pUserData = log;
    info.pfnUserCallback = [](VkDebugUtilsMessageSeverityFlagBitsEXT, VkDebugUtilsMessageTypeFlagsEXT,
                              const VkDebugUtilsMessengerCallbackDataEXT* data, void* user) {
        auto* log = static_cast<Log*>(user);
        std::lock_guard lock(log->mutex);
        log->messages.push_back(std::string(data->pMessageIdName ? data->pMessageIdName : "") + ": " +
                                data->pMessage);
        return VkBool32(VK_FALSE);
    };
    (void)instance.createDebugUtilsMessengerEXT(vk::DebugUtilsMessengerCreateInfoEXT(info));
}

std::vector<std::string> Instance::takeMessages() {
    std::lock_guard lock(log->mutex);
    return std::exchange(log->messages, {});
}

template <class T>
static T propertiesOf(vk::PhysicalDevice device) {
    return device.getProperties2<vk::PhysicalDeviceProperties2, T>().template get<T>();
}

nanobind::dict Instance::describe(size_t index) const {
    const vk::PhysicalDevice physical = device(index);
    const vk::PhysicalDeviceProperties properties = physical.getProperties();
    const uint32_t api = std::min(properties.apiVersion, version);
    std::vector<std::string> extensions;
    for (const auto& extension : physical.enumerateDeviceExtensionProperties())
        extensions.push_back(extension.extensionName.data());
    auto has = [&](const char* name) { return std::count(extensions.begin(), extensions.end(), name) > 0; };

    nanobind::dict out;
    out["apiVersion"] = api;
    out["extensions"] = extensions;
    out["deviceName"] = properties.deviceName.data();
    out["deviceType"] = vk::to_string(properties.deviceType);
    if (api < VK_API_VERSION_1_1) return out;

#define COPY(from, name) out[#name] = from.name
#define COPY_XYZ(from, name) out[#name] = std::array<uint32_t, 3>(from.name)
    const vk::PhysicalDeviceLimits& limits = properties.limits;
    COPY(properties, vendorID);
    COPY(properties, deviceID);
    COPY(properties, driverVersion);
    out["pipelineCacheUUID"] = nanobind::bytes(properties.pipelineCacheUUID.data(), VK_UUID_SIZE);
    COPY_XYZ(limits, maxComputeWorkGroupCount);
    COPY_XYZ(limits, maxComputeWorkGroupSize);
    COPY(limits, maxComputeWorkGroupInvocations);
    COPY(limits, maxComputeSharedMemorySize);
    COPY(limits, maxPerStageDescriptorStorageBuffers);
    COPY(limits, maxPerStageDescriptorUniformBuffers);
    COPY(limits, maxDescriptorSetStorageBuffers);
    COPY(limits, maxDescriptorSetUniformBuffers);
    COPY(limits, maxPerStageDescriptorSampledImages);
    COPY(limits, maxPerStageDescriptorStorageImages);
    COPY(limits, maxPerStageDescriptorSamplers);
    COPY(limits, maxDescriptorSetSampledImages);
    COPY(limits, maxDescriptorSetStorageImages);
    COPY(limits, maxDescriptorSetSamplers);
    COPY(limits, maxPerStageResources);
    COPY(limits, maxTexelBufferElements);
    COPY(limits, maxMemoryAllocationCount);
    COPY(limits, maxStorageBufferRange);
    COPY(limits, maxUniformBufferRange);
    COPY(limits, maxPushConstantsSize);
    COPY(limits, minStorageBufferOffsetAlignment);
    COPY(limits, timestampPeriod);
    COPY(propertiesOf<vk::PhysicalDeviceMaintenance3Properties>(physical), maxMemoryAllocationSize);
    if (api >= VK_API_VERSION_1_2 || has(VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME)) {
        const auto driver = propertiesOf<vk::PhysicalDeviceDriverProperties>(physical);
        out["driverName"] = driver.driverName.data();
        out["driverInfo"] = driver.driverInfo.data();
    }
    if (api >= VK_API_VERSION_1_3 || has(VK_KHR_MAINTENANCE_4_EXTENSION_NAME))
        COPY(propertiesOf<vk::PhysicalDeviceMaintenance4Properties>(physical), maxBufferSize);
#undef COPY
#undef COPY_XYZ

    std::vector<std::pair<uint32_t, uint32_t>> queues;
    for (const auto& family : physical.getQueueFamilyProperties())
        queues.emplace_back(uint32_t(family.queueFlags), family.timestampValidBits);
    out["queueFamilies"] = queues;
    const vk::PhysicalDeviceMemoryProperties memory = physical.getMemoryProperties();
    std::vector<std::pair<uint32_t, uint64_t>> types;
    for (uint32_t i = 0; i < memory.memoryTypeCount; ++i) {
        const vk::MemoryType& type = memory.memoryTypes[i];
        types.emplace_back(uint32_t(type.propertyFlags), memory.memoryHeaps[type.heapIndex].size);
    }
    out["memoryTypes"] = types;
    return out;
}

FeatureFlags Instance::features(size_t index, const FeatureFlags& wanted) const {
    FeatureChain chain(wanted);
    device(index).getFeatures2(chain.head());
    return chain.flags();
}

std::vector<uint32_t> Instance::properties(size_t index, uint32_t structureType, size_t count) const {
    struct {
        VkBaseOutStructure header;
        uint32_t members[64];
    } answer{{VkStructureType(structureType)}};
    if (count > std::size(answer.members)) throw std::length_error("too many properties");
    vk::PhysicalDeviceProperties2 all;
    all.pNext = &answer;
    device(index).getProperties2(&all);
    return {answer.members, answer.members + count};
}

std::pair<uint32_t, uint32_t> Instance::formatFeatures(size_t index, uint32_t format) const {
    const vk::FormatProperties found = device(index).getFormatProperties(vk::Format(format));
    return {uint32_t(found.optimalTilingFeatures), uint32_t(found.bufferFeatures)};
}

std::array<uint32_t, 5> Instance::imageLimits(size_t index, const vk::ImageCreateInfo& info) const {
    vk::ImageFormatProperties most;
    if (device(index).getImageFormatProperties(info.format, info.imageType, info.tiling, info.usage, info.flags,
                                               &most) != vk::Result::eSuccess)
        return {};
    const vk::Extent3D& extent = most.maxExtent;
    return {extent.width, extent.height, extent.depth, most.maxArrayLayers, most.maxMipLevels};
}

std::vector<std::vector<uint32_t>> Instance::matrixTiles(size_t index) const {
    // Only the instance's own entry point will do for an extension that the loader does not know.
    auto dispatcher = VULKAN_HPP_DEFAULT_DISPATCHER;
    dispatcher.init(instance);
    std::vector<std::vector<uint32_t>> tiles;
    using Allocator = std::allocator<vk::CooperativeMatrixPropertiesKHR>;
    for (const auto& t : device(index).getCooperativeMatrixPropertiesKHR<Allocator>(dispatcher))
        if (t.scope == vk::ScopeKHR::eSubgroup && !t.saturatingAccumulation && t.CType == t.ResultType)
            tiles.push_back({t.MSize, t.NSize, t.KSize, uint32_t(t.AType), uint32_t(t.BType),
                             uint32_t(t.ResultType)});
    return tiles;
}

}  // namespace gcrun
