#include "message.hpp"

#include <cstring>

#include "errors.hpp"
#include "outgoing.hpp"

namespace shmbroker::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

nb::handle message_type;

template <class Result>
auto reading(Result (Message::*get)() const) {
  return [get](HeldMessage& self) {
    const Use use(self);
    return (self.message.*get)();
  };
}

nb::list parts_of(nb::pointer_and_handle<HeldMessage> self) {
  const Use use(*self.p);
  nb::list views;
  for (const std::span<const std::byte> part : self.p->message.parts()) {
    PyObject* const view = PyMemoryView_FromObject(make_lease(self.h, *self.p, {part, false}).ptr());
    if (view == nullptr) throw nb::python_error();
    views.append(nb::steal(view));
  }
  return views;
}

nb::list split(nb::handle self) {
  Outgoing whole;
  whole.add(self, nullptr);
  std::vector<Message> parts = briefly([&] { return whole.message().split(); });
  whole.commit();
  return wrap_all(std::move(parts));
}

nb::object join(const nb::iterable& parts) {
  Outgoing whole;
  whole.add(nb::list(parts), nullptr);
  nb::object joined = wrap(std::move(whole.message()));
  whole.commit();
  return joined;
}

void write(HeldMessage& self, nb::handle data, std::size_t offset) {
  Source source(data);
  const Use use(self);
  const std::span<std::byte> bytes = self.message.writable();
  if (offset > bytes.size() || source.size() > bytes.size() - offset) {
    throw Error(Errc::invalid_argument, "cannot write " + std::to_string(source.size()) +
                                            " bytes at offset " + std::to_string(offset) +
                                            " of a message of " + std::to_string(bytes.size()) +
                                            "; allocate a larger one");
  }
  source.copy_to(bytes.data() + offset);
}

void shrink(HeldMessage& self, std::size_t size) {
  const Use use(self);
  if (self.views() != 0) throw nb::buffer_error("cannot shrink a message that has a view; delete that first");
  briefly([&] { self.message.shrink(size); });
}

/// For shmbroker/arrays.py: a message of what a part of a lease shows, or None if a view could change that.
/// With `may_freeze`, the caller makes all users of this lease read-only.
nb::object share_leased(Lease& lease, std::uintptr_t address, std::size_t size, bool may_freeze) {
  auto* const held = dynamic_cast<HeldMessage*>(&lease.object());
  if (held == nullptr || held->is_inherited() || held->is_closed()) return nb::none();
  const Use use(*held);
  const int own = lease.bytes().is_writable && may_freeze ? 1 : 0;
  if (held->writable_views() > own || held->message.part_count() != 1) return nb::none();
  const std::size_t offset = address - std::bit_cast<std::uintptr_t>(held->message.bytes().data());
  nb::object slice = wrap(briefly([&] { return held->message.slice(offset, size); }));
  lease.freeze();
  return slice;
}

std::string describe(const HeldMessage& self) {
  if (self.is_closed()) return "<shmbroker.Message, sent or released>";
  return "<shmbroker.Message of " + std::to_string(self.message.size()) + " bytes>";
}

}  // namespace

std::vector<std::span<const std::byte>> HeldMessage::ranges() const {
  std::vector<std::span<const std::byte>> all;
  try {
    for (const std::span<const std::byte> part : message.parts()) all.push_back(part);
  } catch (const Error&) {  // its session's tickets were overwritten, so that is all that is known
  }
  return all;
}

Message HeldMessage::take() {
  Message taken = views() == 0 ? std::move(message) : briefly([&] { return message.share(); });
  is_closed_ = !message;
  return taken;
}

void HeldMessage::give_back(Message taken) {
  if (message || !taken || is_released_) return;
  message = std::move(taken);
  reopen();
}

void HeldMessage::require_no_writer(std::string_view verb) const {
  if (writable_views() == 0) return;
  const std::string text =
      "cannot " + std::string(verb) + " a message that has a writable view; delete that first";
  throw nb::buffer_error(text.c_str());
}

void HeldMessage::throw_closed() const {
  throw Error(Errc::closed, "the message was sent or released; allocate or receive another");
}

nb::object wrap(Message message) {
  nb::object object = nb::inst_alloc(message_type);
  new (nb::inst_ptr<HeldMessage>(object)) HeldMessage(std::move(message));
  nb::inst_mark_ready(object);
  return object;
}

nb::list wrap_all(std::vector<Message> messages) {
  nb::list list;
  for (Message& message : messages) list.append(wrap(std::move(message)));
  return list;
}

HeldMessage* held_in(nb::handle object) {
  return object.type().is(message_type) && nb::inst_ready(object) ? nb::inst_ptr<HeldMessage>(object)
                                                                  : nullptr;
}

Source::Source(nb::handle object) {
  if (PyObject_CheckBuffer(object.ptr()) == 0) {
    const std::string text = std::string("expected a Message or a bytes-like object, and got ") +
                             Py_TYPE(object.ptr())->tp_name + "; encode it, or use send_object";
    throw nb::type_error(text.c_str());
  }
  if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_SIMPLE) == 0) return;
  PyErr_Clear();
  is_contiguous_ = false;
  if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_FULL_RO) != 0) throw nb::python_error();
}

void Source::copy_to(std::byte* place) {
  if (is_contiguous_) return copy_bytes(place, {static_cast<const std::byte*>(view_.buf), size()});
  if (PyBuffer_ToContiguous(place, &view_, view_.len, 'C') != 0) throw nb::python_error();
}

void copy_bytes(std::byte* place, std::span<const std::byte> bytes) {
  std::optional<Released> released;
  if (bytes.size() >= large_size) released.emplace();
  if (!bytes.empty()) std::memmove(place, bytes.data(), bytes.size());
}

void bind_message(nb::module_& module) {
  nb::class_<HeldMessage, Viewable> type(
      module, "Message", nb::is_final(), nb::is_weak_referenceable(),
      "A buffer in shared memory. It has the buffer protocol and DLPack, which show its first part.\n\n"
      "The memory returns when the message is sent, released or collected, and its last view is gone.");
  message_type = type;
  type.def("__len__", reading(&Message::size))
      .def("__bool__", [](const HeldMessage& self) { return !self.is_closed(); })
      .def("__repr__", [](const HeldMessage& self) { return to_str(describe(self)); })
      .def("__enter__", [](nb::pointer_and_handle<HeldMessage> self) { return nb::borrow(self.h); })
      .def("__exit__", [](HeldMessage& self, const nb::args&) { self.release(); })
      .def("release", &HeldMessage::release, "Lets go of the buffer. Its views stay valid.")
      .def_prop_ro("size", reading(&Message::size), "The bytes of the first part.")
      .def_prop_ro("total_size", reading(&Message::total_size), "The bytes of all parts.")
      .def_prop_ro("part_count", reading(&Message::part_count), "1 for an ordinary message.")
      .def_prop_ro("is_writable", reading(&Message::is_writable),
                   "False if it was broadcast or shared, or may be redelivered.")
      .def_prop_ro("redeliveries", reading(&Message::redeliveries), "How many receivers died holding it.")
      .def("write", write, "data"_a, "offset"_a = 0, "Copies a bytes-like object into it.")
      .def("shrink", shrink, "size"_a, "Keeps the first `size` bytes. It must have no view.")
      .def(
          "acknowledge",
          [](HeldMessage& self) {
            const Use use(self);
            self.message.acknowledge();
          },
          "Says that it is done with although it is kept: a death no longer loses or redelivers it.")
      .def(
          "share",
          [](HeldMessage& self) {
            const Use use(self);
            self.require_no_writer("share");
            return wrap(briefly([&] { return self.message.share(); }));
          },
          "Another reference to the same bytes, which become read-only.")
      .def(
          "slice",
          [](HeldMessage& self, std::size_t offset, std::size_t size) {
            const Use use(self);
            self.require_no_writer("slice");
            return wrap(briefly([&] { return self.message.slice(offset, size); }));
          },
          "offset"_a, "size"_a, "As share(), for some of the bytes.")
      .def("parts", parts_of, "A read-only memoryview of each part.")
      .def("split", split, "Uses this message up, and gives one for each part.")
      .def_static("join", join, "parts"_a, "Uses the messages up, and gives one that has them as its parts.");
  module.def("share_leased", share_leased, "lease"_a, "address"_a, "size"_a, "may_freeze"_a);
  module.def(
      "count_views_of_base",
      [](nb::handle array) { return Py_REFCNT(nb::object(array.attr("base")).ptr()) - 1; }, "array"_a);
}

}  // namespace shmbroker::python
