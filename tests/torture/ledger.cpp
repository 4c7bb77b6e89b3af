#include "ledger.hpp"

#include <sys/mman.h>

#include <stdexcept>

#include "os/fd.hpp"

namespace torture {

std::unique_ptr<Ledger, Ledger::Unmap> Ledger::create() {
  // New pages are zero, which is an empty ledger. A constructor would touch them all.
  void* memory = ::mmap(nullptr, sizeof(Ledger), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) shmbroker::os::throw_errno("map the ledger");
  return std::unique_ptr<Ledger, Unmap>(static_cast<Ledger*>(memory));
}

void Ledger::Unmap::operator()(Ledger* ledger) const { ::munmap(ledger, sizeof(Ledger)); }

void Ledger::write(const Record& record) {
  const Moment moment = size_++;
  if (moment >= most_records) throw std::runtime_error("the ledger is full");
  lines_[moment].record = record;
  lines_[moment].is_complete = true;
}

const Record* Ledger::at(Moment moment) const {
  const Line& line = lines_.at(moment);
  return line.is_complete ? &line.record : nullptr;
}

}  // namespace torture
