#include <system_error>

#include "mcap/reader.hpp"
#include "session.hpp"

namespace shmbroker::python {
namespace {

namespace mcap = shmctl::mcap;

nb::dict to_dict(const mcap::Notes& notes) {
  nb::dict dict;
  for (const auto& [key, value] : notes) dict[to_str(key)] = to_str(value);
  return dict;
}

template <class Call>
auto reading_file(Call call) {
  try {
    const Released released;
    return call();
  } catch (const mcap::Unreadable& error) {
    PyErr_SetObject(from_errors("BadRecording").ptr(), to_str(error.what()).ptr());
  } catch (const std::system_error& error) {
    errno = error.code().value();
    PyErr_SetFromErrno(PyExc_OSError);
  }
  throw nb::python_error();
}

class HeldReader final : public Guarded {
 public:
  /// It takes the descriptor over.
  explicit HeldReader(int fd) : file_(fd) {
    reading_file([&] { reader_.emplace(file_); });
  }

  /// (channel, notes, time, mark, parts), or None at the end. Only a channel's first entry has notes.
  nb::object next() {
    const Use use(*this);
    const std::optional<mcap::Item> item = reading_file([&] { return reader_->next(); });
    if (!item) return nb::none();
    const bool is_channel = item->kind == mcap::Item::Kind::channel;
    nb::list parts;
    for (const std::uint64_t size : item->part_sizes) {
      const nb::object part = nb::steal(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size)));
      if (!part) throw nb::python_error();
      auto* const data = reinterpret_cast<std::byte*>(PyBytes_AsString(part.ptr()));
      reading_file([&] { reader_->read_part({data, size}); });
      parts.append(part);
    }
    return nb::make_tuple(to_str(item->channel->name),
                          is_channel ? nb::object(to_dict(item->channel->notes)) : nb::none(), item->time,
                          item->kind == mcap::Item::Kind::mark ? nb::cast(item->mark) : nb::none(), parts);
  }

  nb::tuple ending() {
    const Use use(*this);
    return nb::make_tuple(reader_->is_cut_off(), to_dict(reader_->missed()));
  }

 private:
  [[noreturn]] void throw_closed() const override {
    throw Error(Errc::closed, "the recording was closed; open it again");
  }
  void end() noexcept override { file_.reset(); }

  os::Fd file_;
  std::optional<mcap::Reader> reader_;
};

}  // namespace

void bind_recording(nb::module_& module) {
  nb::class_<HeldReader>(module, "RecordingReader")
      .def(nb::init<int>(), nb::arg("fd"))
      .def("next", &HeldReader::next)
      .def("ending", &HeldReader::ending)
      .def("close", [](HeldReader& self) { self.close(); });
}

}  // namespace shmbroker::python
