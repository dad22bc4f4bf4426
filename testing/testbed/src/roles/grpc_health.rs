//! A gRPC health service that always says it is serving.

use std::io;

use tonic::{Request, Response, Status};

const SERVING: i32 = 1;

struct Serving;

/// A message of one number has the layout of the real reply.
impl tonic::server::UnaryService<()> for Serving {
    type Response = i32;
    type Future = std::future::Ready<Result<Response<i32>, Status>>;

    fn call(&mut self, _: Request<()>) -> Self::Future {
        std::future::ready(Ok(Response::new(SERVING)))
    }
}

pub(super) fn run(address: &str) -> io::Result<()> {
    let check = async |request: axum::extract::Request| {
        tonic::server::Grpc::new(tonic_prost::ProstCodec::<i32, ()>::default()).unary(Serving, request).await
    };
    let routes = axum::Router::new().route("/grpc.health.v1.Health/Check", axum::routing::post(check));
    let server =
        tonic::transport::Server::builder().add_routes(routes.into()).serve(address.parse().map_err(io::Error::other)?);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(server).map_err(io::Error::other)
}
