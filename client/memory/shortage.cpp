#include "client/memory/shortage.hpp"

namespace shmbroker::detail {

using proto::format_size;
using proto::Obstacle;
using proto::relaxed;

std::string describe_shortage(const Endpoint& endpoint, std::uint64_t want) {
  if (want == 0) return {};
  const Client& client = endpoint.client();
  const bool bare = proto::Want::unpack(want).size == proto::Want::bare;
  const std::uint64_t wanted = bare ? proto::page_size : proto::Want::unpack(want).size;
  const std::string start = proto::text(client.subject(), "cannot allocate ", format_size(wanted),
                                        bare ? " to keep track of more references: " : ": ");
  if (endpoint.slot().shortage.want.load(proto::acquire) != want)
    return start + "the daemon did not answer in time; see whether it runs";
  const proto::Shortage& shortage = endpoint.slot().shortage;
  const std::string limit = format_size(shortage.limit.load(relaxed));
  const auto over = [&](std::string_view what, std::string_view key) {
    const bool beyond = wanted >= shortage.limit.load(relaxed);
    return proto::text(start, beyond ? "it exceeds " : "it does not fit in what is left of ", what, " of ",
                       limit, "; ",
                       beyond ? "" : "release messages or purge sessions (see `shmctl list`), or ", "raise ",
                       key, " in the daemon's configuration");
  };
  switch (static_cast<Obstacle>(shortage.obstacle.load(relaxed))) {
    case Obstacle::cap:
      return proto::text(start, "this client's messages fill its cap of ", limit,
                         "; release some, or raise the cap");
    case Obstacle::quota:
      return over("the user's quota", R"("limits.bytes", or the user's own "bytes",)");
    case Obstacle::budget:
      return over("the node's budget", R"("budget")");
    case Obstacle::tickets:
      return proto::text(start, "the session has as many slots as it can (", proto::max_tickets,
                         "); release messages, or send fewer and larger ones");
    default:
      return proto::text(start,
                         shortage.free_bytes.load(relaxed) < wanted ? "the session is full: "
                                                                    : "the session is fragmented: ",
                         format_size(shortage.free_bytes.load(relaxed)), " of ",
                         format_size(client.segment_size(endpoint.opened().memory)),
                         " is free, and the largest free block is ",
                         format_size(shortage.largest_free.load(relaxed)),
                         "; release messages (`shmctl show` tells who holds them), or raise its size");
  }
}

}  // namespace shmbroker::detail
