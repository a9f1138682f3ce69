#pragma once

#include "schema/errors.hpp"

namespace penstock {

// Authentication failed, or the server requires a password and none was given.
struct access_denied_error : user_error {
  using user_error::user_error;
};

}  // namespace penstock
