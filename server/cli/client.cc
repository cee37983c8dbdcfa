#include "server/cli/client.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include <utility>

#include "runtime/base/seconds.h"
#include "server/grpc/rpc.h"
#include "server/system/files.h"

namespace tflserve::server {
namespace {

StatusOr<std::string> ReadIfNamed(const std::string& path) {
  if (path.empty()) return "";
  StatusOr<std::string> text = ReadFile(path);
  RETURN_IF_ERROR(Within(Quoted(path), text.status()));
  return text;
}

StatusOr<std::shared_ptr<grpc::Channel>> Connect(const Client& client) {
  grpc::SslCredentialsOptions tls;
  ASSIGN_OR_RETURN(tls.pem_root_certs, ReadIfNamed(client.ca_file));
  ASSIGN_OR_RETURN(tls.pem_cert_chain, ReadIfNamed(client.cert_file));
  ASSIGN_OR_RETURN(tls.pem_private_key, ReadIfNamed(client.key_file));
  if (tls.pem_cert_chain.empty() != tls.pem_private_key.empty()) {
    return Invalid("--tls_cert_file and --tls_key_file go together");
  }
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(
      client.address,
      client.ca_file.empty() ? grpc::InsecureChannelCredentials() : grpc::SslCredentials(tls),
      arguments);
}

}  // namespace

std::vector<Flag> Client::Flags() {
  return {
      {"--server", &address, "The server's gRPC address"},
      {"--timeout_seconds", &timeout_seconds, "How long to wait for the answer", false, 0.001, 1e6},
      {"--tls_ca_file", &ca_file, "Uses TLS, and trusts this authority"},
      {"--tls_cert_file", &cert_file, "The client's certificate, for mutual TLS"},
      {"--tls_key_file", &key_file, "Its private key"},
      {"--auth_token_file", &token_file, "The bearer token to send"},
  };
}

StatusOr<std::string> Client::Call(const std::string& method, std::string request) const {
  ASSIGN_OR_RETURN(const auto channel, Connect(*this));
  ASSIGN_OR_RETURN(const std::string token, ReadToken(token_file));
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + FromSeconds(timeout_seconds));
  if (!token.empty()) context.AddMetadata("authorization", "Bearer " + token);

  grpc::GenericStub stub(channel);
  grpc::CompletionQueue queue;
  const auto call = stub.PrepareUnaryCall(&context, method, ToBuffer(std::move(request)), &queue);
  grpc::ByteBuffer response;
  grpc::Status status;
  call->StartCall();
  call->Finish(&response, &status, &status);
  void* tag = nullptr;
  bool ok = false;
  queue.Next(&tag, &ok);
  if (status.ok()) return Received().Take(response).ToString();
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  return Error(code, "{}: {}: {}", address, absl::StatusCodeToString(code), status.error_message());
}

}  // namespace tflserve::server
