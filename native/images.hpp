// Images and samplers, and the views through which descriptors reach them.
#pragma once

#include "memory.hpp"

namespace gcrun {

// It is in the general layout from its first command, a `Transition`, on.
class Image final : public Memory {
public:
    Image(std::shared_ptr<Context> context, const vk::ImageCreateInfo& info, bool isDepth);
    ~Image() override { release(); }

    vk::Image handle() const;

    const vk::Format format;
    const vk::ImageSubresourceRange whole;

private:
    void destroyHandles() override { vmaDestroyImage(context->allocator, image, allocation); }

    VkImage image = VK_NULL_HANDLE;
};

class Sampler final : public Resource {
public:
    Sampler(std::shared_ptr<Context> context, const vk::SamplerCreateInfo& info);
    ~Sampler() override { release(); }

    vk::Sampler handle;

private:
    void destroyHandles() override { context->device->destroy(handle); }
};

// What one descriptor holds, other than a range: levels of an image, a sampler, both, or texels.
class View final : public Resource {
public:
    View(std::shared_ptr<Context> context, std::shared_ptr<Sampler> sampler);
    View(std::shared_ptr<Context> context, std::shared_ptr<Sampler> sampler, std::shared_ptr<Image> image,
         vk::ImageViewType type, uint32_t firstLevel, uint32_t levels);
    View(std::shared_ptr<Context> context, const Range& range, vk::Format format);
    ~View() override { release(); }

    std::shared_ptr<Memory> memory;  // none for a sampler alone
    vk::DescriptorImageInfo image;
    vk::BufferView texels;

private:
    void destroyHandles() override;

    std::shared_ptr<Sampler> sampler;
};

}  // namespace gcrun
