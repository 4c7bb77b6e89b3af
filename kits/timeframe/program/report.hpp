// What a process prints at its end, in one write, since a launcher mixes the output of many.
#pragma once

#include <string>

#include <shmbroker/timeframe.hpp>

namespace shmtimeframe {

std::string name_of(shmbroker::timeframe::Place place);

class Report {
 public:
  Report(shmbroker::timeframe::Place place, bool is_json);

  void add(const std::string& name, std::uint64_t value);
  /// `name` is its key in JSON, and `title` its heading for people.
  void add(const std::string& name, const std::string& title,
           const shmbroker::timeframe::Histogram& histogram);
  void print() const;

 private:
  bool is_json_;
  std::string line_;
  std::string pictures_;
};

}  // namespace shmtimeframe
