// The audit goes through the ledger of a finished round in order. It uses nothing but the records.
#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "replay.hpp"

namespace torture {

/// Returns a sentence for each fault, and adds what it has seen to `totals`.
std::vector<std::string> audit(const Ledger& ledger, Totals& totals);

void print(std::ostream& out, const Totals& totals);

}  // namespace torture
