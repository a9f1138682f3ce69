#pragma once

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

namespace penstock {

inline std::size_t compute_edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> costs(b.size() + 1);
  std::ranges::iota(costs, 0);
  for (const char character : a) {
    std::size_t diagonal = costs[0]++;
    for (std::size_t i = 0; i < b.size(); ++i) {
      diagonal = std::exchange(costs[i + 1],
                               std::min({costs[i] + 1, costs[i + 1] + 1, diagonal + (character == b[i] ? 0 : 1)}));
    }
  }
  return costs.back();
}

// Returns the candidate with the smallest edit distance to `input`, favoring prefixes. Requires at least one candidate.
inline std::string find_nearest_word(std::string_view input, const std::vector<std::string>& candidates) {
  constexpr std::size_t max_compared_length = 100;
  return std::ranges::min(candidates, {}, [&](const std::string& word) {
    return word.starts_with(input) || input.starts_with(word)
               ? 1
               : compute_edit_distance(input.substr(0, max_compared_length), word);
  });
}

}  // namespace penstock
