#pragma once

namespace penstock {

// Combines lambdas into one visitor, so that an unhandled alternative of a variant is a compile error.
template <class... handlers>
struct overloaded : handlers... {
  using handlers::operator()...;
};

}  // namespace penstock
