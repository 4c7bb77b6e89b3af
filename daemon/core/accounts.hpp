// Who uses how much of the node, against the configured limits.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string_view>

namespace shmbroker::core {

enum class Resource : std::uint8_t { bytes, sessions, clients, channels, endpoints, fds };
/// As the configuration spells them.
constexpr std::array<std::string_view, 6> resource_names{"bytes",    "sessions",  "clients",
                                                         "channels", "endpoints", "fds"};

class Amounts {
 public:
  std::uint64_t& operator[](Resource resource) { return values_.at(static_cast<std::size_t>(resource)); }
  std::uint64_t operator[](Resource resource) const { return values_.at(static_cast<std::size_t>(resource)); }
  bool operator==(const Amounts&) const = default;

 private:
  std::array<std::uint64_t, resource_names.size()> values_{};
};

struct Limits {
  std::uint64_t budget = 0;    // committed bytes on the node
  std::uint64_t node_fds = 0;  // descriptors that the daemon can spend on clients
  Amounts each_user{};
  std::map<std::uint32_t, Amounts> users{};  // in place of each_user

  [[nodiscard]] const Amounts& of(std::uint32_t uid) const;
  bool operator==(const Limits&) const = default;
};

class Accounts {
 public:
  explicit Accounts(Limits limits) : limits_(std::move(limits)) {}

  [[nodiscard]] const Limits& limits() const { return limits_; }
  void set_limits(Limits limits) { limits_ = std::move(limits); }
  [[nodiscard]] std::uint64_t used(std::uint32_t uid, Resource resource) const;
  [[nodiscard]] const Amounts& node_used() const { return node_; }
  [[nodiscard]] std::uint64_t user_room(std::uint32_t uid, Resource resource) const;
  [[nodiscard]] std::uint64_t node_room(Resource resource) const;

  /// Throws proto::Refusal unless `amount` more fits.
  void require(std::uint32_t uid, Resource resource, std::uint64_t amount) const;

 private:
  friend class Charge;
  Limits limits_;
  Amounts node_;
  std::map<std::uint32_t, Amounts> users_;
};

/// An amount on a user's account, refunded on destruction. It checks no limit: what exists must be counted.
class Charge {
 public:
  Charge(Accounts& accounts, std::uint32_t uid, Resource resource, std::uint64_t amount);
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge() { set(0); }

  [[nodiscard]] std::uint64_t amount() const { return amount_; }
  void set(std::uint64_t amount) noexcept;

 private:
  std::uint64_t* node_;
  std::uint64_t* user_;
  std::uint64_t amount_ = 0;
};

}  // namespace shmbroker::core
