#include "stream.hpp"

#include <algorithm>

namespace gcrun {

constexpr size_t KEPT_RECORDINGS = 8;
// A submit costs the host more than several small launches do, so those that follow it closely gather.
constexpr std::chrono::microseconds GATHERING_TIME(150);

Batch::Batch(std::shared_ptr<Context> owner)
    : Resource(std::move(owner)),
      kp::Sequence(context->physical, context->device, context->queue, context->queueFamily) {
    mFence = mDevice->createFence({});
}

void Batch::submit(Lists next) {
    requireAlive();
    if (next != lists) {
        clear();
        lists = std::move(next);
        recordAll();
    }
    evalAsync();
}

// Every batch ends with a barrier, so none needs one at its start.
void Batch::recordAll() {
    static uint64_t epoch = 0;
    ++epoch;
    const auto barrier = std::make_shared<Barrier>();
    const auto conflicts = [](const Command::Access& access) {
        return access.memory->writeEpoch == epoch || (access.writes && access.memory->readEpoch == epoch);
    };
    bool lastTouchedAll = false;
    for (const auto& list : lists) {
        for (const auto& command : list->commands) {
            const bool depends = std::exchange(lastTouchedAll, command->touchesAll) || command->touchesAll ||
                                 std::any_of(command->accesses.begin(), command->accesses.end(), conflicts);
            if (depends) record(barrier);
            if (depends || command->isBarrier) ++epoch;
            for (const auto& [memory, writes] : command->accesses)
                (writes ? memory->writeEpoch : memory->readEpoch) = epoch;
            record(command);
        }
    }
    record(std::make_shared<Barrier>(true));
}

bool Batch::wait(double seconds, double spin) {
    requireAlive();
    vk::Result result = mDevice->getFenceStatus(mFence);
    if (result != vk::Result::eSuccess && seconds > 0) {
        nanobind::gil_scoped_release unlocked;
        const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(spin);
        while (result != vk::Result::eSuccess && std::chrono::steady_clock::now() < end)
            result = mDevice->getFenceStatus(mFence);
        if (result != vk::Result::eSuccess) result = mDevice->waitForFences(mFence, true, uint64_t(seconds * 1e9));
    }
    if (result != vk::Result::eSuccess) return false;
    evalAwait(0);
    return true;
}

void Batch::forgetUnlessRepeated() {
    if (std::all_of(lists.begin(), lists.end(), [](auto& list) { return list->timesEnqueued > 1; })) return;
    clear();
    lists.clear();
}

void Batch::destroyHandles() {
    mDevice->destroy(mFence);
    destroy();
}

size_t Stream::enqueue(std::shared_ptr<CommandList> list) {
    for (const auto& command : list->commands)
        for (const auto& access : command->accesses) access.memory->requireAlive();
    // A long list goes alone, so that its recording serves again.
    if (list->commands.size() >= batchSize) flush();
    pendingCommands += std::max<size_t>(list->commands.size(), 1);
    ++list->timesEnqueued;
    pending.push_back(std::move(list));
    if (std::chrono::steady_clock::now() - lastSubmit > GATHERING_TIME || pendingCommands >= batchSize)
        while (!running.empty() && retireOldest(0, 0)) {}
    if (running.empty() || pendingCommands >= batchSize) flush();
    return running.size();
}

uint64_t Stream::flush() {
    if (!pending.empty()) {
        auto found = std::find_if(idle.begin(), idle.end(), [&](auto& b) { return b->lists == pending; });
        if (found == idle.end())
            found = std::find_if(idle.begin(), idle.end(), [](auto& b) { return b->lists.empty(); });
        if (found == idle.end() && idle.size() >= KEPT_RECORDINGS) found = idle.begin();
        std::shared_ptr<Batch> batch;
        if (found == idle.end()) {
            batch = std::make_shared<Batch>(context);
        } else {
            batch = *found;
            idle.erase(found);
        }
        pendingCommands = 0;
        batch->submit(std::exchange(pending, {}));
        running.push_back(std::move(batch));
        lastSubmit = std::chrono::steady_clock::now();
    }
    return finished + running.size();
}

bool Stream::wait(uint64_t mark, double seconds) {
    while (finished < mark && !running.empty())
        if (!retireOldest(seconds, spin)) return false;
    return true;
}

bool Stream::retireOldest(double seconds, double spinFor) {
    if (!running.front()->wait(seconds, spinFor)) return false;
    idle.push_back(std::move(running.front()));
    running.pop_front();
    ++finished;
    idle.back()->forgetUnlessRepeated();
    return true;
}

}  // namespace gcrun
