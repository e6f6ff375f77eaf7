// An in-order queue of command lists, submitted through Kompute's Sequences.
#pragma once

#include "commands.hpp"

#include <kompute/Sequence.hpp>

#include <chrono>
#include <deque>

namespace gcrun {

using Lists = std::vector<std::shared_ptr<CommandList>>;

// A Sequence that knows what it has recorded, so that the same lists go again without recording.
class Batch final : public Resource, public kp::Sequence {
public:
    explicit Batch(std::shared_ptr<Context> context);
    ~Batch() override { release(); }

    void submit(Lists next);
    // Polls for `spin` seconds, then sleeps for at most `seconds`. True once the work is done.
    bool wait(double seconds, double spin);
    // Lets go of a finished recording, and of all that its commands hold, unless it may come again.
    void forgetUnlessRepeated();

    Lists lists;

private:
    void recordAll();
    void destroyHandles() override;
    void forgetDevice() override { mDevice = nullptr; }
};

// For one thread at a time.
class Stream {
public:
    // Lists go out at once while the device is idle, and else in batches of `batchSize` commands.
    Stream(std::shared_ptr<Context> context, size_t batchSize, double spin)
        : context(std::move(context)), batchSize(batchSize), spin(spin) {}

    // Returns the number of submits that have not finished.
    size_t enqueue(std::shared_ptr<CommandList> list);
    // Submits what is queued. Returns the number of submits so far, as a mark for `wait`.
    uint64_t flush();
    // Waits, without the GIL, until `mark` submits have finished. False if `seconds` pass first.
    bool wait(uint64_t mark, double seconds);

private:
    bool retireOldest(double seconds, double spinFor);

    std::shared_ptr<Context> context;
    size_t batchSize;
    double spin;
    Lists pending;
    size_t pendingCommands = 0;
    std::deque<std::shared_ptr<Batch>> running, idle;  // each oldest first
    uint64_t finished = 0;
    std::chrono::steady_clock::time_point lastSubmit;
};

}  // namespace gcrun
