#pragma once

#include <fairmq/UnmanagedRegion.h>

#include <mutex>
#include <set>
#include <thread>

#include "context.hpp"

namespace shmbroker::fairmq {

/// Any thread makes its messages, and a thread of its own runs the callback.
class Region final : public mq::UnmanagedRegion {
 public:
  /// Throws mq::TransportError.
  Region(Context& context, mq::TransportFactory* factory, std::size_t size, mq::RegionBulkCallback callback,
         const mq::RegionConfig& config);
  ~Region() override;

  [[nodiscard]] void* GetData() const override { return bytes_.data(); }
  [[nodiscard]] std::size_t GetSize() const override { return bytes_.size(); }
  [[nodiscard]] std::uint16_t GetId() const override { return id_; }
  void SetLinger(std::uint32_t linger) override { linger_ = linger; }
  [[nodiscard]] std::uint32_t GetLinger() const override { return linger_; }
  [[nodiscard]] mq::Transport GetType() const override { return mq::Transport::SHM; }

  shmbroker::Message message(void* data, std::size_t size, void* hint);

 private:
  void create(Session& session, std::size_t size, const mq::RegionConfig& config);
  void gather(std::span<const ReleasedBlock> blocks);
  void report_blocks(int fd);

  mq::RegionBulkCallback callback_;
  bool is_kept_;
  std::atomic<std::uint32_t> linger_;
  std::uint16_t id_ = 0;
  std::span<std::byte> bytes_;
  std::mutex mutex_;  // for the next four
  shmbroker::Region region_;
  std::uint64_t blocks_out_ = 0;
  /// An earlier creator's hints point into that one's memory, so the callback must not get them.
  std::multiset<std::tuple<std::size_t, std::size_t, std::uint64_t>> inherited_;
  Clock::time_point end_ = Clock::time_point::max();
  std::vector<mq::RegionBlock> returned_;
  std::thread reporter_;
};

}  // namespace shmbroker::fairmq
