// gcrun.backends.vulkan._native; _native.pyi there has its Python signatures.
#include "stream.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <atomic>

namespace nb = nanobind;
using namespace gcrun;
using std::shared_ptr;

static std::string text(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

static std::atomic<bool> tracing;
static std::vector<const char*> traced;  // the GIL guards it

void kp::trace(const char* function) {
    if (!tracing) return;
    nb::gil_scoped_acquire locked;
    traced.push_back(function);
}

// Raises the error from gcrun.core.errors that fits a Vulkan result.
static void translate(const std::exception_ptr& thrown, void*) {
    const auto raise = [](const char* kind, const std::string& what) {
        nb::object type = nb::module_::import_("gcrun.core.errors").attr(kind);
        PyErr_SetString(type.ptr(), ("Vulkan: " + what).c_str());
    };
    try {
        std::rethrow_exception(thrown);
    } catch (const vk::SystemError& error) {
        switch (vk::Result(error.code().value())) {
        case vk::Result::eErrorOutOfHostMemory:
        case vk::Result::eErrorOutOfDeviceMemory:
        case vk::Result::eErrorTooManyObjects:
            return raise("OutOfMemoryError", error.what());
        case vk::Result::eErrorDeviceLost:
            return raise("DeviceLostError", error.what() + std::string("; a shader may have reached outside its "
                                                                       "buffers or run past the driver's watchdog"));
        default:
            return raise("GCError", error.what());
        }
    } catch (const nb::builtin_exception&) {
        throw;
    } catch (const std::runtime_error& error) {
        raise("GCError", error.what());
    } catch (const std::invalid_argument& error) {
        raise("GCError", error.what());
    }
}

NB_MODULE(_native, m) {
    nb::set_leak_warnings(false);  // tensors may outlive the module
    nb::register_exception_translator(translate);

    m.def("trace_kompute", [](bool on) {
        tracing = on;
        return std::exchange(traced, {});
    });

    nb::class_<Instance>(m, "Instance")
        .def(nb::init<const std::string&, const std::vector<std::string>&>())
        .def("device_count", &Instance::deviceCount)
        .def("describe", &Instance::describe)
        .def("features", &Instance::features)
        .def("properties", &Instance::properties)
        .def("matrix_tiles", &Instance::matrixTiles)
        .def("take_messages", &Instance::takeMessages);

    nb::class_<Context>(m, "Context")
        .def(nb::init<const Instance&, size_t, uint32_t, const std::vector<std::string>&, const FeatureFlags&>())
        .def("close", &Context::close);

    nb::class_<Buffer>(m, "Buffer")
        .def(nb::init<shared_ptr<Context>, uint64_t, uint32_t, bool>())
        .def("release", [](Buffer& buffer) { buffer.release(); })
        .def("flush", &Buffer::flush)
        .def("invalidate", &Buffer::invalidate)
        .def("mapped", [](Buffer& buffer) {
            return nb::steal(PyMemoryView_FromMemory(buffer.mapped(), buffer.size, PyBUF_WRITE));
        });

    nb::class_<Program>(m, "Program")
        .def("__init__", [](Program* self, shared_ptr<Context> context, nb::bytes spirv, std::string entryPoint,
                            std::vector<std::pair<bool, bool>> uniformAndWritable, uint32_t pushBytes,
                            std::map<uint32_t, nb::bytes> values, uint32_t subgroupSize, bool fullSubgroups,
                            bool noBoundsChecks, nb::bytes cached, bool captureStatistics) {
            using Type = vk::DescriptorType;
            std::vector<Slot> slots;
            for (auto [uniform, writable] : uniformAndWritable)
                slots.push_back({uniform ? Type::eUniformBuffer : Type::eStorageBuffer, writable});
            std::map<uint32_t, std::string> constants;
            for (const auto& [id, bytes] : values) constants[id] = text(bytes);
            new (self) Program(context, text(spirv), entryPoint, slots, pushBytes, constants, subgroupSize,
                               fullSubgroups, noBoundsChecks, text(cached), captureStatistics);
        })
        .def("statistics", &Program::statistics)
        .def("cache_data", [](const Program& program) {
            const std::vector<uint8_t> data = program.cacheData();
            return nb::bytes(data.data(), data.size());
        });

    nb::class_<Timer>(m, "Timer").def(nb::init<shared_ptr<Context>>()).def("ticks", &Timer::ticks);

    nb::class_<Command>(m, "Command");
    nb::class_<Dispatch, Command>(m, "Dispatch")
        .def("__init__", [](Dispatch* self, shared_ptr<Program> program, const std::vector<Range>& ranges,
                            nb::bytes push, const kp::Workgroup& groups) {
            new (self) Dispatch(std::move(program), ranges, text(push), groups);
        });
    nb::class_<Copy, Command>(m, "Copy").def(nb::init<const Range&, const Range&>());
    nb::class_<Update, Command>(m, "Update")
        .def("__init__", [](Update* self, shared_ptr<Buffer> buffer, uint64_t offset, nb::bytes bytes) {
            new (self) Update(std::move(buffer), offset, text(bytes));
        });
    nb::class_<Barrier, Command>(m, "Barrier").def(nb::init<>());
    nb::class_<Timestamp, Command>(m, "Timestamp").def(nb::init<shared_ptr<Timer>, uint32_t>());

    nb::class_<CommandList>(m, "CommandList")
        .def("__init__", [](CommandList* self, std::vector<shared_ptr<Command>> commands) {
            new (self) CommandList{std::move(commands)};
        })
        .def_ro("commands", &CommandList::commands);

    nb::class_<Stream>(m, "Stream")
        .def(nb::init<shared_ptr<Context>, size_t, double>())
        .def("enqueue", &Stream::enqueue)
        .def("flush", &Stream::flush)
        .def("wait", &Stream::wait);
}
