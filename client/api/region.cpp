#include <shmbroker/region.hpp>

#include "client/api/usable.hpp"
#include "client/memory/region_impl.hpp"

namespace shmbroker {

using detail::Entered;
using detail::usable;

Region::Region(Region&& other) noexcept : impl_(std::exchange(other.impl_, nullptr)) {}

Region& Region::operator=(Region&& other) noexcept {
  Region old(std::move(other));
  std::swap(impl_, old.impl_);
  return *this;
}

Region::~Region() { close(); }

std::span<std::byte> Region::bytes() const { return usable(impl_).bytes(); }

Message Region::message(std::size_t offset, std::size_t size, std::uint64_t hint) {
  return Entered(impl_)->message(offset, size, hint);
}

std::size_t Region::poll() { return Entered(impl_)->poll(std::chrono::seconds(0)); }

std::size_t Region::poll(Timeout timeout) { return Entered(impl_)->poll(timeout); }

int Region::fd() {
  const Entered impl(impl_);
  return detail::about(impl->subject(), [&] { return impl->beacon_fd(); });
}

void Region::interrupt() noexcept { detail::set_own_interrupt(impl_, true); }

void Region::resume() noexcept { detail::set_own_interrupt(impl_, false); }

bool Region::is_resumed() const { return usable(impl_).endpoint().opened().resumed; }

std::vector<ReleasedBlock> Region::outstanding() const { return usable(impl_).outstanding(); }

void Region::close() noexcept { detail::destroy(impl_); }

void Region::remove() noexcept {
  if (impl_ != nullptr) impl_->endpoint().set_parting(proto::Parting::removed);
  close();
}

}  // namespace shmbroker
