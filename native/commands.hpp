// Kompute operations that say what memory they touch, so that a stream can place barriers.
#pragma once

#include "resources.hpp"

#include <kompute/operations/OpBase.hpp>

namespace gcrun {

// A command never changes, so it can be in many lists and submits at once.
class Command : public kp::OpBase {
public:
    struct Access {
        std::shared_ptr<Memory> memory;
        bool writes;
    };
    void preEval(const vk::CommandBuffer&) override {}
    void postEval(const vk::CommandBuffer&) override {}

    std::vector<Access> accesses;
    bool isBarrier = false;
    bool touchesAll = false;  // as a shader with buffer references may

protected:
    void touch(const Range& range, bool writes);
};

// The workgroups, or the three words that hold them.
using Grid = std::variant<kp::Workgroup, Range>;

class Dispatch final : public Command {
public:
    Dispatch(std::shared_ptr<Program> program, const std::vector<Descriptor>& descriptors, std::string push,
             Grid grid);
    void record(const vk::CommandBuffer& commands) override;

private:
    std::shared_ptr<Program> program;
    std::string push;
    Grid grid;
    std::vector<std::shared_ptr<View>> views;
    std::shared_ptr<BoundSet> bound;  // after the program, so that it ends first
};

class Copy final : public Command {
public:
    Copy(const Range& source, const Range& target);
    void record(const vk::CommandBuffer& commands) override;

private:
    vk::Buffer source, target;
    vk::BufferCopy region;
};

// Between the start of a buffer and all of one level of an image.
class ImageCopy final : public Command {
public:
    ImageCopy(std::shared_ptr<Buffer> buffer, std::shared_ptr<Image> image, uint32_t level,
              const std::array<uint32_t, 3>& extent, bool toImage);
    void record(const vk::CommandBuffer& commands) override;

private:
    vk::Buffer buffer;
    vk::Image image;
    vk::BufferImageCopy region;
    bool toImage;
};

// Puts a new image in the general layout, which serves every use.
class Transition final : public Command {
public:
    explicit Transition(std::shared_ptr<Image> image);
    void record(const vk::CommandBuffer& commands) override;

private:
    vk::ImageMemoryBarrier barrier;
};

// Writes bytes that travel in the command buffer: whole words, 64 kB at most.
class Update final : public Command {
public:
    Update(std::shared_ptr<Buffer> buffer, uint64_t offset, std::string bytes);
    void record(const vk::CommandBuffer& commands) override;

private:
    vk::Buffer buffer;
    uint64_t offset;
    std::string bytes;
};

// Everything before it finishes, and is visible to everything after it and, if asked, to the host.
class Barrier final : public Command {
public:
    explicit Barrier(bool toHost = false) : toHost(toHost) { isBarrier = true; }
    void record(const vk::CommandBuffer& commands) override;

private:
    bool toHost;
};

class Timestamp final : public Command {
public:
    Timestamp(std::shared_ptr<Timer> timer, uint32_t index) : timer(std::move(timer)), index(index) {}
    void record(const vk::CommandBuffer& commands) override;

private:
    std::shared_ptr<Timer> timer;
    uint32_t index;
};

struct CommandList {
    std::vector<std::shared_ptr<Command>> commands;
    uint64_t timesEnqueued = 0;
};

}  // namespace gcrun
