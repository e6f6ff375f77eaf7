// gcrun.backends.vulkan._native; _native.pyi there has its Python signatures.
#include "stream.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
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
        .def("format_features", &Instance::formatFeatures)
        .def("image_limits", &Instance::imageLimits)
        .def("take_messages", &Instance::takeMessages);

    nb::class_<Context>(m, "Context")
        .def(nb::init<const Instance&, size_t, uint32_t, const std::vector<std::string>&, const FeatureFlags&, bool>())
        .def("close", &Context::close);

    nb::class_<Buffer>(m, "Buffer")
        .def(nb::init<shared_ptr<Context>, uint64_t, uint32_t, bool>())
        .def("release", [](Buffer& buffer) { buffer.release(); })
        .def_ro("size", &Buffer::size)
        .def("address", &Buffer::deviceAddress)
        .def("flush", &Buffer::flush)
        .def("invalidate", &Buffer::invalidate)
        .def("mapped", [](Buffer& buffer) {
            return nb::steal(PyMemoryView_FromMemory(buffer.mapped(), buffer.size, PyBUF_WRITE));
        });

    nb::class_<vk::ImageCreateInfo>(m, "ImageInfo")
        .def("__init__", [](vk::ImageCreateInfo* self, uint32_t flags, uint32_t type, uint32_t format,
                            std::array<uint32_t, 3> extent, uint32_t levels, uint32_t layers, uint32_t usage) {
            new (self) vk::ImageCreateInfo(vk::ImageCreateFlags(flags), vk::ImageType(type), vk::Format(format),
                                           {extent[0], extent[1], extent[2]}, levels, layers);
            self->usage = vk::ImageUsageFlags(usage);
        });

    nb::class_<Image>(m, "Image")
        .def(nb::init<shared_ptr<Context>, const vk::ImageCreateInfo&, bool>())
        .def("release", [](Image& image) { image.release(); });

    nb::class_<Sampler>(m, "Sampler")
        .def("__init__", [](Sampler* self, shared_ptr<Context> context, std::array<uint32_t, 3> filters,
                            std::array<uint32_t, 3> addresses, int compare, std::pair<float, float> lods,
                            uint32_t border, bool normalized) {
            using Address = vk::SamplerAddressMode;
            new (self) Sampler(context, {{}, vk::Filter(filters[0]), vk::Filter(filters[1]),
                                         vk::SamplerMipmapMode(filters[2]), Address(addresses[0]),
                                         Address(addresses[1]), Address(addresses[2]), 0, false, 1, compare >= 0,
                                         vk::CompareOp(std::max(compare, 0)), lods.first, lods.second,
                                         vk::BorderColor(border), !normalized});
        });

    nb::class_<View>(m, "View")
        .def(nb::init<shared_ptr<Context>, shared_ptr<Sampler>>())
        .def("__init__", [](View* self, shared_ptr<Context> context, shared_ptr<Sampler> sampler,
                            shared_ptr<Image> image, uint32_t type, uint32_t firstLevel, uint32_t levels) {
            new (self) View(context, sampler, image, vk::ImageViewType(type), firstLevel, levels);
        }, nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg())
        .def("__init__", [](View* self, shared_ptr<Context> context, const Range& range, uint32_t format) {
            new (self) View(context, range, vk::Format(format));
        });

    nb::class_<Program>(m, "Program")
        .def("__init__", [](Program* self, shared_ptr<Context> context, nb::bytes spirv, std::string entryPoint,
                            std::vector<std::tuple<uint32_t, uint32_t, bool>> slotList, uint32_t pushBytes,
                            std::map<uint32_t, nb::bytes> values, uint32_t subgroupSize, bool fullSubgroups,
                            bool noBoundsChecks, nb::bytes cached, bool captureStatistics) {
            std::vector<Slot> slots;
            for (auto [type, count, writable] : slotList) slots.push_back({vk::DescriptorType(type), count, writable});
            std::map<uint32_t, std::string> constants;
            for (const auto& [id, bytes] : values) constants[id] = text(bytes);
            new (self) Program(context, text(spirv), entryPoint, slots, pushBytes, constants, subgroupSize,
                               fullSubgroups, noBoundsChecks, text(cached), captureStatistics);
        })
        .def_rw("has_references", &Program::hasReferences)
        .def("statistics", &Program::statistics)
        .def("cache_data", [](const Program& program) {
            const std::vector<uint8_t> data = program.cacheData();
            return nb::bytes(data.data(), data.size());
        });

    nb::class_<Timer>(m, "Timer").def(nb::init<shared_ptr<Context>>()).def("ticks", &Timer::ticks);

    nb::class_<Command>(m, "Command");
    nb::class_<Dispatch, Command>(m, "Dispatch")
        .def("__init__", [](Dispatch* self, shared_ptr<Program> program, const std::vector<Descriptor>& descriptors,
                            nb::bytes push, Grid grid) {
            new (self) Dispatch(std::move(program), descriptors, text(push), std::move(grid));
        });
    nb::class_<Copy, Command>(m, "Copy").def(nb::init<const Range&, const Range&>());
    nb::class_<ImageCopy, Command>(m, "ImageCopy")
        .def(nb::init<shared_ptr<Buffer>, shared_ptr<Image>, uint32_t, const std::array<uint32_t, 3>&, bool>());
    nb::class_<Transition, Command>(m, "Transition").def(nb::init<shared_ptr<Image>>());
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
