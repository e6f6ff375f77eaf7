// Kompute operations that say which buffers they touch, so that a stream can place barriers.
#pragma once

#include "resources.hpp"

#include <kompute/operations/OpBase.hpp>

namespace gcrun {

// A command never changes, so it can be in many lists and submits at once.
class Command : public kp::OpBase {
public:
    struct Access {
        std::shared_ptr<Buffer> buffer;
        bool writes;
    };
    void preEval(const vk::CommandBuffer&) override {}
    void postEval(const vk::CommandBuffer&) override {}

    std::vector<Access> accesses;
    bool isBarrier = false;

protected:
    void touch(const Range& range, bool writes);
};

class Dispatch final : public Command {
public:
    Dispatch(std::shared_ptr<Program> program, const std::vector<Range>& ranges, std::string push,
             const kp::Workgroup& groups);
    void record(const vk::CommandBuffer& commands) override;

private:
    std::shared_ptr<Program> program;
    std::string push;
    kp::Workgroup groups;
    std::shared_ptr<BoundSet> bound;  // after the program, so that it ends first
};

class Copy final : public Command {
public:
    Copy(const Range& source, const Range& target);
    void record(const vk::CommandBuffer& commands) override;

private:
    vk::BufferCopy region;
};

// Writes bytes that travel in the command buffer: whole words, 64 kB at most.
class Update final : public Command {
public:
    Update(std::shared_ptr<Buffer> buffer, uint64_t offset, std::string bytes);
    void record(const vk::CommandBuffer& commands) override;

private:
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
