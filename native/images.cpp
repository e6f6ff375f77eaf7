#include "images.hpp"

namespace gcrun {

Image::Image(std::shared_ptr<Context> owner, const vk::ImageCreateInfo& info, bool isDepth)
    : Memory(std::move(owner)),
      format(info.format),
      whole(isDepth ? vk::ImageAspectFlagBits::eDepth : vk::ImageAspectFlagBits::eColor, 0, info.mipLevels, 0,
            info.arrayLayers) {
    const VkImageCreateInfo plain = info;
    VmaAllocationCreateInfo wanted{};
    wanted.preferredFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    kp::checkResult(vk::Result(vmaCreateImage(context->allocator, &plain, &wanted, &image, &allocation, nullptr)),
                    "createImage");
}

vk::Image Image::handle() const {
    requireAlive();
    return vk::Image(image);
}

Sampler::Sampler(std::shared_ptr<Context> owner, const vk::SamplerCreateInfo& info) : Resource(std::move(owner)) {
    handle = context->device->createSampler(info);
}

View::View(std::shared_ptr<Context> owner, std::shared_ptr<Sampler> given)
    : Resource(std::move(owner)), sampler(std::move(given)) {
    if (sampler) image.sampler = sampler->handle;
}

View::View(std::shared_ptr<Context> owner, std::shared_ptr<Sampler> given, std::shared_ptr<Image> viewed,
           vk::ImageViewType type, uint32_t firstLevel, uint32_t levels)
    : View(std::move(owner), std::move(given)) {
    vk::ImageSubresourceRange part = viewed->whole;
    part.setBaseMipLevel(firstLevel).setLevelCount(levels);
    image.imageView = context->device->createImageView({{}, viewed->handle(), type, viewed->format, {}, part});
    image.imageLayout = vk::ImageLayout::eGeneral;
    memory = std::move(viewed);
}

View::View(std::shared_ptr<Context> owner, const Range& range, vk::Format format) : Resource(std::move(owner)) {
    const auto& [buffer, offset, size] = range;
    texels = context->device->createBufferView({{}, buffer->handle(), format, offset, size});
    memory = buffer;
}

void View::destroyHandles() {
    context->device->destroy(image.imageView);
    context->device->destroy(texels);
}

}  // namespace gcrun
