#include "connectors/tls_defaults.hpp"

#include <cstdlib>

#include <unistd.h>

namespace penstock {
namespace {

const char* find_ca_bundle() {
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt",  // Debian, Ubuntu, Arch
                           "/etc/pki/tls/certs/ca-bundle.crt",    // Red Hat, Amazon Linux
                           "/etc/ssl/ca-bundle.pem"}) {           // SUSE
    if (access(path, R_OK) == 0) return path;
  }
  return "/etc/ssl/cert.pem";
}

}  // namespace

void set_tls_defaults() {
  constexpr int keep_existing_value = 0;
  setenv("SSL_CERT_FILE", find_ca_bundle(), keep_existing_value);
  setenv("SSL_CERT_DIR", "/etc/ssl/certs", keep_existing_value);
  // The system's openssl.cnf can load providers that were built for another OpenSSL.
  setenv("OPENSSL_CONF", "/dev/null", keep_existing_value);
}

}  // namespace penstock
