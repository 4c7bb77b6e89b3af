// A libfabric provider with no network. Its peer is whoever calls hear(), and unless it is told
// otherwise every operation succeeds at once. libfabric's calls are inline functions that go through tables,
// so filling in those tables is all it takes.
#pragma once

#include <cstring>
#include <deque>
#include <span>

#include "client/network/ofi/fabric.hpp"

namespace testing {

class FakeFabric {
 public:
  FakeFabric() {
    self = this;
    base_.close = [](fid*) { return 0; };
    base_.bind = [](fid*, fid*, std::uint64_t) { return 0; };
    base_.control = [](fid*, int, void*) { return 0; };
    fabric_ops_.domain = [](fid_fabric*, fi_info*, fid_domain** made, void*) {
      return give(made, self->domain_);
    };
    domain_ops_.cq_open = [](fid_domain*, fi_cq_attr*, fid_cq** made, void*) {
      return give(made, self->cq_);
    };
    domain_ops_.endpoint = [](fid_domain*, fi_info*, fid_ep** made, void*) { return give(made, self->ep_); };
    mr_ops_.reg = [](fid*, const void*, std::size_t, std::uint64_t, std::uint64_t, std::uint64_t,
                     std::uint64_t, fid_mr** made, void*) {
      ++self->registrations;
      return self->has_memory ? give(made, self->mr_) : -FI_ENOMEM;
    };
    cq_ops_.read = [](fid_cq*, void* entries, std::size_t most) {
      return self->take_completions({static_cast<fi_cq_entry*>(entries), most});
    };
    cq_ops_.readerr = [](fid_cq*, fi_cq_err_entry* entry, std::uint64_t) -> ssize_t {
      entry->err = entry->prov_errno = self->failure;
      return 1;
    };
    cq_ops_.strerror = [](fid_cq*, int, const void*, char*, std::size_t) { return "the provider's words"; };
    cm_ops_.shutdown = [](fid_ep*, std::uint64_t) { return 0; };
    msg_ops_.recv = [](fid_ep*, void* place, std::size_t size, void*, fi_addr_t, void* context) -> ssize_t {
      self->receives_.push_back({{static_cast<std::byte*>(place), size}, context});
      return 0;
    };
    msg_ops_.send = [](fid_ep*, const void*, std::size_t, void*, fi_addr_t, void* context) {
      return self->complete(context);
    };
    rma_ops_.read = [](fid_ep*, void* place, std::size_t size, void*, fi_addr_t, std::uint64_t, std::uint64_t,
                       void* context) {
      std::memset(place, filling, size);  // the sanitizer checks that it fits
      return self->complete(context);
    };
    fabric.ops = &fabric_ops_;
    domain_.ops = &domain_ops_;
    domain_.mr = &mr_ops_;
    cq_.ops = &cq_ops_;
    ep_.cm = &cm_ops_;
    ep_.msg = &msg_ops_;
    ep_.rma = &rma_ops_;
    ep_attributes_.max_msg_size = 64;
    domain_attributes.mr_mode = FI_MR_LOCAL;
    info.ep_attr = &ep_attributes_;
    info.domain_attr = &domain_attributes;
  }
  FakeFabric(const FakeFabric&) = delete;
  FakeFabric& operator=(const FakeFabric&) = delete;

  /// Fills the oldest receive that was posted, if there is one.
  void hear(std::span<const std::byte> bytes) {
    if (receives_.empty()) return;
    const Receive receive = receives_.front();
    receives_.pop_front();
    std::memcpy(receive.place.data(), bytes.data(), std::min(bytes.size(), receive.place.size()));
    complete(receive.context);
  }

  static constexpr int filling = 0x5a;  // every byte of the peer's memory
  bool has_memory = true;               // for registrations
  int registrations = 0;
  int failure = 0;  // with which the connection breaks
  fid_fabric fabric{};
  fid_eq events{};
  fi_info info{};
  fi_domain_attr domain_attributes{};

 private:
  struct Receive {
    std::span<std::byte> place;
    void* context;
  };

  template <class Object>
  static int give(Object** made, Object& object) {
    object.fid.ops = &self->base_;
    *made = &object;
    return 0;
  }

  ssize_t complete(void* context) {
    completions_.push_back(context);
    return 0;
  }

  ssize_t take_completions(std::span<fi_cq_entry> entries) {
    std::size_t count = 0;
    for (; count < entries.size() && !completions_.empty(); completions_.pop_front())
      entries[count++].op_context = completions_.front();
    if (count == 0 && failure != 0) return -FI_EAVAIL;
    return count == 0 ? -FI_EAGAIN : static_cast<ssize_t>(count);
  }

  static inline FakeFabric* self = nullptr;  // there is one at a time

  fi_ops base_{};
  fi_ops_fabric fabric_ops_{};
  fi_ops_domain domain_ops_{};
  fi_ops_mr mr_ops_{};
  fi_ops_cq cq_ops_{};
  fi_ops_cm cm_ops_{};
  fi_ops_msg msg_ops_{};
  fi_ops_rma rma_ops_{};
  fid_domain domain_{};
  fid_mr mr_{};
  fid_cq cq_{};
  fid_ep ep_{};
  fi_ep_attr ep_attributes_{};
  std::deque<Receive> receives_;
  std::deque<void*> completions_;
};

}  // namespace testing
