#pragma once

#include <chrono>
#include <string_view>
#include <utility>

#include <shmbroker/export.hpp>

namespace shmbroker {

/// The expected outcomes of a call. Failures throw Error.
enum class [[nodiscard]] Status {
  ok,
  timeout,
  end_of_stream,  ///< Every sender has closed, and the channel is drained.
  peer_lost,      ///< As end_of_stream, but a sender died: the stream may be cut off.
  interrupted,    ///< interrupt() was called, on the Session or on this object.
  mark,           ///< Every sender has set a mark. Only with ChannelOptions::marks.
};

/// The enumerator's name.
SHMBROKER_API std::string_view to_string(Status status) noexcept;

namespace detail {
[[noreturn]] SHMBROKER_API void throw_status(Status status);
}

/// A value, or the Status that says why there is none. Without a value, `*` gives an empty T.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) noexcept : value_(std::move(value)) {}  // NOLINT(google-explicit-constructor)
  Result(Status status) noexcept : status_(status) {}     // NOLINT(google-explicit-constructor)

  explicit operator bool() const noexcept { return status_ == Status::ok; }
  Status status() const noexcept { return status_; }

  T& operator*() & noexcept { return value_; }
  const T& operator*() const& noexcept { return value_; }
  T operator*() && noexcept { return std::move(value_); }
  T* operator->() noexcept { return &value_; }
  const T* operator->() const noexcept { return &value_; }

  /// As `*`, but throws an Error with the Errc of the same name as the status if there is no value.
  T& value() & {
    if (status_ != Status::ok) detail::throw_status(status_);
    return value_;
  }
  const T& value() const& {
    if (status_ != Status::ok) detail::throw_status(status_);
    return value_;
  }
  T value() && { return std::move(value()); }

 private:
  T value_{};
  Status status_ = Status::ok;
};

/// Any std::chrono duration. Zero or less does not wait; a century or more waits for ever.
class Timeout {
 public:
  template <class Rep, class Period>
  // NOLINTNEXTLINE(google-explicit-constructor)
  constexpr Timeout(std::chrono::duration<Rep, Period> span) noexcept {
    constexpr double century = 100.0 * 365 * 24 * 3600;
    const double seconds = std::chrono::duration<double>(span).count();
    if (seconds >= century) {
      span_ = std::chrono::nanoseconds::max();
    } else if (seconds > 0) {
      span_ = std::chrono::ceil<std::chrono::nanoseconds>(span);
    }
  }

  static constexpr Timeout never() noexcept { return std::chrono::nanoseconds::max(); }
  [[nodiscard]] constexpr std::chrono::nanoseconds span() const noexcept { return span_; }

 private:
  std::chrono::nanoseconds span_{0};
};

}  // namespace shmbroker
