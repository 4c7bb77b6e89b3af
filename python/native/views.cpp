#include "views.hpp"

#include <nanobind/ndarray.h>

#include <array>

#include "errors.hpp"

namespace shmbroker::python {
namespace {

int fill_buffer(PyObject* exporter, const Viewable::Bytes& bytes, Py_buffer* view, int flags) {
  static std::byte nothing;
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the flag beside it says whether it may be written
  void* data = bytes.span.empty() ? &nothing : const_cast<std::byte*>(bytes.span.data());
  return PyBuffer_FillInfo(view, exporter, data, std::ssize(bytes.span), bytes.is_writable ? 0 : 1, flags);
}

nb::object lease_all(nb::handle owner) {
  auto& object = nb::cast<Viewable&>(owner);
  const Use use(object);
  return make_lease(owner, object, object.bytes());
}

int get_leased(PyObject* self, Py_buffer* view, int flags) noexcept {
  view->obj = nullptr;
  return in_slot([&] { return fill_buffer(self, nb::cast<Lease&>(nb::handle(self)).bytes(), view, flags); });
}

int get_viewed(PyObject* self, Py_buffer* view, int flags) noexcept {
  view->obj = nullptr;
  return in_slot([&] {
    const nb::object lease = lease_all(self);
    const Lease& inside = *nb::inst_ptr<Lease>(lease);
    if (fill_buffer(lease.ptr(), inside.bytes(), view, flags) != 0) return -1;
    // This is how numpy.ndarray(buffer=...) asks. It keeps the pointer, and only a reference to `self`. So
    // that view counts for as long as `self` lives.
    if ((flags & ~PyBUF_WRITABLE) == PyBUF_ANY_CONTIGUOUS)
      inside.object().add_view(inside.bytes().is_writable);
    return 0;
  });
}

/// numpy.frombuffer keeps a buffer only of a type that has this slot.
void release_nothing(PyObject* /*self*/, Py_buffer* /*view*/) noexcept {}

template <class Byte>
nb::object as_tensor(const nb::object& lease) {
  const std::span<const std::byte> span = nb::inst_ptr<Lease>(lease)->bytes().span;
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): Byte says whether it may be written
  auto* data = reinterpret_cast<Byte*>(const_cast<std::byte*>(span.data()));
  return nb::cast(nb::ndarray<nb::array_api, Byte, nb::ndim<1>, nb::device::cpu>(data, {span.size()}, lease));
}

nb::object to_dlpack(nb::handle self, const nb::kwargs& request) {
  const nb::object lease = lease_all(self);
  if (nb::inst_ptr<Lease>(lease)->bytes().is_writable)
    return as_tensor<std::uint8_t>(lease).attr("__dlpack__")(**request);
  nb::object capsule = as_tensor<const std::uint8_t>(lease).attr("__dlpack__")(**request);
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") == 0) {
    throw nb::buffer_error(
        "the message is read-only, which DLPack before 1.0 cannot say; upgrade the library, or copy it");
  }
  return capsule;
}

}  // namespace

Lease::Lease(nb::handle owner, Viewable& object, Viewable::Bytes bytes)
    : owner_(nb::borrow(owner)), object_(object), bytes_(bytes) {
  object.add_view(bytes.is_writable);
}

void Lease::freeze() {
  if (std::exchange(bytes_.is_writable, false)) object_.freeze_view();
}

nb::object make_lease(nb::handle owner, Viewable& object, Viewable::Bytes bytes) {
  static const nb::handle type = nb::type<Lease>();
  nb::object lease = nb::inst_alloc(type);
  new (nb::inst_ptr<Lease>(lease)) Lease(owner, object, bytes);
  nb::inst_mark_ready(lease);
  return lease;
}

void bind_views(nb::module_& module) {
  const auto slots = [](getbufferproc get) {
    return std::array<PyType_Slot, 3>{{{Py_bf_getbuffer, reinterpret_cast<void*>(get)},
                                       {Py_bf_releasebuffer, reinterpret_cast<void*>(release_nothing)},
                                       {0, nullptr}}};
  };
  nb::class_<Viewable>(module, "Viewable", "Has the buffer protocol and DLPack, as a row of bytes.",
                       nb::type_slots(slots(get_viewed).data()))
      .def("_lease", lease_all)
      .def("__dlpack__", to_dlpack)
      .def("__dlpack_device__", [](const Viewable&) { return nb::make_tuple(nb::device::cpu::value, 0); });
  nb::class_<Lease>(module, "Lease", "Keeps the bytes of a message or a region for a view.", nb::is_final(),
                    nb::type_slots(slots(get_leased).data()));
}

}  // namespace shmbroker::python
