#include "io/status_line.hpp"

#include "io/service_manager.hpp"
#include "proto/text.hpp"

namespace shmbroker::io {
namespace {

using core::Resource;

std::string counted(std::uint64_t count, std::string_view noun) {
  return proto::text(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace

StatusLine::StatusLine(EventLoop& loop, const core::Accounts& accounts) : accounts_(accounts) {
  loop.on_timer(timer_, [this] {
    timer_set_ = false;
    send();
  });
}

void StatusLine::follow() {
  if (timer_set_ || shown_ == accounts_.node_used()) return;
  timer_.set_time(os::Clock::now() + std::chrono::seconds(1));
  timer_set_ = true;
}

void StatusLine::show(std::string warning) {
  warning_ = std::move(warning);
  send();
}

void StatusLine::send() {
  shown_ = accounts_.node_used();
  notify_status(proto::text(
      counted(shown_[Resource::sessions], "session"), ", ", counted(shown_[Resource::clients], "client"),
      ", ", proto::format_size(shown_[Resource::bytes]), " committed of ",
      proto::format_size(accounts_.limits().budget), warning_.empty() ? "" : "; ", warning_));
}

}  // namespace shmbroker::io
