// Takes the place of the one function in which FairMQ chooses a transport, and sends "shmem" to ours.
//
// It declares that function itself, and so depends on no library of FairMQ. A process of any version can then
// load it, and be told that its version is another.
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>

namespace fair::mq {

class ProgOptions;

class TransportFactory {
 public:
  [[gnu::visibility("default")]] static std::shared_ptr<TransportFactory> CreateTransportFactory(
      const std::string& type, const std::string& id, const ProgOptions* config);
};

namespace {

using Create = decltype(&TransportFactory::CreateTransportFactory);

/// For `shmctl run --fairmq`, which says at the end if no device has used us.
void leave_note(const char* what) {
  const char* const folder = std::getenv("SHMBROKER_FAIRMQ_NOTES");  // NOLINT(concurrency-mt-unsafe)
  if (folder != nullptr)
    ::close(::open((std::string(folder) + "/" + what).c_str(), O_CREAT | O_WRONLY | O_CLOEXEC, 0600));
}

Dl_info facts_of(void* function) {
  Dl_info facts{"", nullptr, "", nullptr};
  ::dladdr(function, &facts);
  return facts;
}

}  // namespace

std::shared_ptr<TransportFactory> TransportFactory::CreateTransportFactory(const std::string& type,
                                                                           const std::string& id,
                                                                           const ProgOptions* config) {
  const std::filesystem::path folder =
      std::filesystem::path(facts_of(reinterpret_cast<void*>(&leave_note)).dli_fname).parent_path();
  const char* const name =
      "_ZN4fair2mq16TransportFactory22CreateTransportFactoryERKNSt7__cxx1112basic_stringIcSt11char_"
      "traitsIcESaIcEEES9_PKNS0_11ProgOptionsE";
  void* const expected = ::dlopen(FAIRMQ_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
  void* const original = ::dlsym(expected != nullptr ? expected : RTLD_NEXT, name);
  if (type != "shmem" && original != nullptr) {
    leave_note("other-transport");
    return reinterpret_cast<Create>(original)(type, id, config);
  }
  if (expected == nullptr) {
    leave_note("other-version");
    throw std::runtime_error(
        std::string("shmbroker was built for " FAIRMQ_LIBRARY ", and this program has \"") +
        facts_of(original).dli_fname + "\"; build shmbroker against that FairMQ, or run without it");
  }
  void* const module = ::dlopen((folder / "shmbroker" / TRANSPORT_MODULE).c_str(), RTLD_NOW | RTLD_NODELETE);
  void* const ours = module == nullptr ? nullptr : ::dlsym(module, "shmbroker_fairmq_create");
  if (ours == nullptr)  // NOLINTNEXTLINE(concurrency-mt-unsafe)
    throw std::runtime_error(std::string("cannot load shmbroker's transport (") + ::dlerror() +
                             "); install it again");
  leave_note("used");
  return (*static_cast<const Create*>(ours))(type, id, config);
}

}  // namespace fair::mq
