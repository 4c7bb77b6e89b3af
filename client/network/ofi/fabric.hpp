// libfabric's objects as owned ones, and its errors as exceptions.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <memory>
#include <string>

#include <shmbroker/error.hpp>

namespace shmbroker::transports::ofi {

struct Close {
  template <class Object>
  void operator()(Object* object) const noexcept {
    fi_close(&object->fid);
  }
  void operator()(fi_info* info) const noexcept { fi_freeinfo(info); }
};
template <class Object>
using Owned = std::unique_ptr<Object, Close>;

inline void check(ssize_t result, const std::string& action) {
  if (result == -FI_EMFILE)
    throw Error(Errc::limit_exceeded, "libfabric cannot " + action + ": " + fi_strerror(FI_EMFILE) +
                                          "; close some, or raise this process's limit (ulimit -n)");
  if (result < 0)
    throw Error(result == -FI_ENOMEM ? Errc::out_of_memory : Errc::system,
                "libfabric cannot " + action + ": " + fi_strerror(static_cast<int>(-result)));
}

/// Of an entry of an error queue. The provider's own words may be null.
inline std::string describe_failure(int error, const char* of_provider) {
  const std::string text = fi_strerror(error);
  return of_provider == nullptr || text == of_provider ? text : text + ": " + of_provider;
}

/// `open` is given the place for the new object.
template <class Object, class Open>
Owned<Object> make(const std::string& action, Open open) {
  Object* object = nullptr;
  check(open(&object), action);
  return Owned<Object>(object);
}

inline int wait_fd_of(fid& queue) {
  int fd = -1;
  check(fi_control(&queue, FI_GETWAIT, &fd), "give a descriptor to wait on");
  return fd;
}

}  // namespace shmbroker::transports::ofi
