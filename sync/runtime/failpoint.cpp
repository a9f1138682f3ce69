#include "sync/runtime/failpoint.hpp"

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "schema/text.hpp"

namespace penstock {

void failpoint(std::string_view name) {
  static const char* const setting = std::getenv("PENSTOCK_FAILPOINT");
  if (setting == nullptr) return;
  static const std::vector<std::string> parts = split(setting, ':');
  static std::atomic<int> remaining_hit_count = parts.size() > 1 ? parse_number<int>(parts[1]).value_or(1) : 1;
  if (!parts.empty() && parts[0] == name && --remaining_hit_count == 0) std::raise(SIGKILL);
}

}  // namespace penstock
