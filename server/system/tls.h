#pragma once

#include <memory>
#include <string>

#include "runtime/base/status.h"

struct ssl_ctx_st;

namespace tflserve::server {

using TlsContext = std::shared_ptr<ssl_ctx_st>;

// An OpenSSL server context from PEM files. With a `client_ca_file`, clients need a certificate.
StatusOr<TlsContext> LoadTlsContext(const std::string& cert_file, const std::string& key_file,
                                    const std::string& client_ca_file);

// Whether these PEM texts are a private key and its certificate.
Status CheckKeyPair(const std::string& key, const std::string& certificate);

}  // namespace tflserve::server
