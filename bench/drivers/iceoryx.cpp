// iceoryx 2.0, lossless: the untyped API, a subscriber that polls or has a wait set, and its deepest queue.
#include <unistd.h>

#include <fstream>
#include <iceoryx_posh/popo/untyped_publisher.hpp>
#include <iceoryx_posh/popo/untyped_subscriber.hpp>
#include <iceoryx_posh/popo/wait_set.hpp>
#include <iceoryx_posh/runtime/posh_runtime.hpp>
#include <optional>
#include <thread>

#include "drivers/drivers.hpp"
#include "harness/loops.hpp"

namespace bench {
namespace {

class IceoryxPort {
 public:
  IceoryxPort(const Setup& setup, bool spins) : size_(static_cast<std::uint32_t>(setup.size)) {
    iox::log::LogManager::GetLogManager().SetDefaultLogLevel(iox::log::LogLevel::kError,
                                                             iox::log::LogLevelOutput::kHideLogLevel);
    iox::runtime::PoshRuntime::initRuntime(setup.first() ? iox::RuntimeName_t("shmbench-first")
                                                         : iox::RuntimeName_t("shmbench-second"));
    const iox::capro::ServiceDescription forth("shmbench", "pair", "forth");
    const iox::capro::ServiceDescription back("shmbench", "pair", "back");
    if (setup.receives()) {
      iox::popo::SubscriberOptions options;
      options.queueFullPolicy = iox::popo::QueueFullPolicy::BLOCK_PRODUCER;
      in_ = std::make_unique<iox::popo::UntypedSubscriber>(setup.first() ? back : forth, options);
      if (!spins && waiter_.emplace().attachState(*in_, iox::popo::SubscriberState::HAS_DATA).has_error())
        throw std::runtime_error("iceoryx has no wait set");
    }
    if (setup.sends()) {
      iox::popo::PublisherOptions options;
      options.subscriberTooSlowPolicy = iox::popo::ConsumerTooSlowPolicy::WAIT_FOR_CONSUMER;
      out_ = std::make_unique<iox::popo::UntypedPublisher>(setup.first() ? forth : back, options);
      while (!out_->hasSubscribers()) std::this_thread::yield();
    }
  }

  void send(std::uint64_t number) {
    const auto chunk = out_->loan(size_);
    if (chunk.has_error()) throw std::runtime_error("iceoryx has no chunk");
    put_number(chunk.value(), number);
    out_->publish(chunk.value());
  }

  std::uint64_t receive() {
    for (;;) {
      const auto chunk = in_->take();
      if (chunk.has_error()) {
        if (waiter_) waiter_->wait();
        continue;
      }
      const std::uint64_t number = number_at(chunk.value());
      in_->release(chunk.value());
      return number;
    }
  }

 private:
  std::uint32_t size_;
  std::unique_ptr<iox::popo::UntypedPublisher> out_;
  std::unique_ptr<iox::popo::UntypedSubscriber> in_;
  std::optional<iox::popo::WaitSet<>> waiter_;
};

/// With pools for the sizes that are measured.
class RouDi {
 public:
  RouDi() {
    std::ofstream(config_) << "[general]\nversion = 1\n[[segment]]\n"
                              "[[segment.mempool]]\nsize = 128\ncount = 1024\n"
                              "[[segment.mempool]]\nsize = 1048576\ncount = 300\n";
    pid_ = start_program({"iox-roudi", "--config-file", config_});
  }
  RouDi(const RouDi&) = delete;
  RouDi& operator=(const RouDi&) = delete;
  ~RouDi() {
    stop_program(pid_);
    std::error_code ignored;
    std::filesystem::remove(config_, ignored);
  }

 private:
  std::filesystem::path config_ =
      std::filesystem::temp_directory_path() / ("shmbench-" + std::to_string(::getpid()) + ".toml");
  pid_t pid_ = 0;
};

}  // namespace

Driver iceoryx(bool spins) { return drive<IceoryxPort>(spins); }

std::shared_ptr<void> start_iceoryx_daemon() { return std::make_shared<RouDi>(); }

}  // namespace bench
