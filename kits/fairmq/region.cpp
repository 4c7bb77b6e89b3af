#include "region.hpp"

#include <fairlogger/Logger.h>
#include <fairmq/Transports.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include <bit>

namespace shmbroker::fairmq {
namespace {

constexpr std::uint64_t first_own_id = 1024;
constexpr std::size_t longest_report = 256;

bool wants_huge_pages(const mq::RegionConfig& config) {
  struct statfs system {};
  const bool is_on_pool = ::statfs(config.path.c_str(), &system) == 0 && system.f_type == HUGETLBFS_MAGIC;
  if (!config.path.empty() && !is_on_pool)
    LOG(warn) << "shmbroker keeps no region in a file, and ignores the path " << quote(config.path);
  return is_on_pool || (config.creationFlags & MAP_HUGETLB) != 0;
}

}  // namespace

Region::Region(Context& context, mq::TransportFactory* factory, std::size_t size,
               mq::RegionBulkCallback callback, const mq::RegionConfig& config) try
    : mq
  ::UnmanagedRegion(factory), callback_(std::move(callback)), is_kept_(!config.removeOnDestruction),
      linger_(config.linger) {
    create(context.session, size, config);
    bytes_ = region_.bytes();
    for (const ReleasedBlock& block : region_.outstanding())
      inherited_.emplace(block.offset, block.size, block.hint);
    if (config.lock || (config.creationFlags & MAP_LOCKED) != 0) lock_in_memory(bytes_, false);
    if (config.zero) std::ranges::fill(bytes_, std::byte{0});
    reporter_ = std::thread(&Region::report_blocks, this, region_.fd());
  }
catch (const Error& error) {
  throw mq::TransportError(error.what());
}

void Region::create(Session& session, std::size_t size, const mq::RegionConfig& config) {
  RegionOptions options{.keep = is_kept_, .flags = static_cast<std::uint64_t>(config.userFlags)};
  if (wants_huge_pages(config)) options.huge_pages = HugePages::any;
  static std::atomic<std::uint64_t> next_own_id{0};  // so that one process does not reuse an id soon
  for (std::size_t attempt = 0;; ++attempt) {
    id_ = config.id
              ? *config.id
              : static_cast<std::uint16_t>(first_own_id + next_own_id++ % (UINT16_MAX + 1 - first_own_id));
    options.name = std::string(region_word) + std::to_string(id_);
    options.tag = id_;
    const std::vector<MemoryRange> known = session.memories();
    const auto found = std::ranges::find(known, *options.name, &MemoryRange::name);
    const bool exists = found != known.end();
    if (exists && !config.id) continue;
    if (exists) options.flags.reset();  // its first creator's stay
    if (exists && size == 0) size = found->bytes.size();
    try {
      region_ = session.create_region(
          size, [this](std::span<const ReleasedBlock> blocks) { gather(blocks); }, options);
      return;
    } catch (const Error& error) {
      const bool has_lost_race = error.errc() == Errc::in_use || error.errc() == Errc::conflict;
      if (config.id || !has_lost_race || attempt > UINT16_MAX) throw;
    }
  }
}

Region::~Region() {
  {
    const std::lock_guard lock(mutex_);
    end_ = Clock::now() + milliseconds(linger_);
    region_.interrupt();  // which makes its descriptor readable
  }
  reporter_.join();
  is_kept_ ? region_.close() : region_.remove();
}

shmbroker::Message Region::message(void* data, std::size_t size, void* hint) try {
  const std::lock_guard lock(mutex_);
  const std::size_t offset =
      std::bit_cast<std::uintptr_t>(data) - std::bit_cast<std::uintptr_t>(bytes_.data());
  shmbroker::Message block = region_.message(offset, size, std::bit_cast<std::uintptr_t>(hint));
  ++blocks_out_;
  return block;
} catch (const Error& error) {
  throw mq::TransportError(error.what());
}

void Region::gather(std::span<const ReleasedBlock> blocks) {
  for (const ReleasedBlock& block : blocks) {
    if (const auto old = inherited_.find({block.offset, block.size, block.hint}); old != inherited_.end()) {
      inherited_.erase(old);
    } else {
      --blocks_out_;
      returned_.emplace_back(bytes_.data() + block.offset, block.size, std::bit_cast<void*>(block.hint));
    }
  }
}

void Region::report_blocks(int fd) try {
  for (bool is_over = false; !is_over;) {
    pollfd readable{fd, POLLIN, 0};
    ::poll(&readable, 1, 100);
    {
      const std::lock_guard lock(mutex_);
      region_.resume();
      region_.poll();
      is_over = end_ != Clock::time_point::max() && (blocks_out_ == 0 || !callback_ || Clock::now() >= end_);
    }
    for (std::span rest(returned_); callback_ && !rest.empty();) {
      const std::span some = rest.first(std::min(rest.size(), longest_report));
      callback_({some.begin(), some.end()});
      rest = rest.subspan(some.size());
    }
    returned_.clear();
  }
} catch (const Error& error) {
  LOG(error) << "Region " << id_ << " gets no more blocks back: " << error.what();
}

}  // namespace shmbroker::fairmq
