FROM docker.io/library/debian:12-slim AS build
WORKDIR /src
COPY scripts/install scripts/packages.txt scripts/
RUN scripts/install build image

# The compiler and CMake come from conda-forge. The libraries, zlib too, come from Debian.
COPY --from=docker.io/mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/
RUN micromamba create --yes --prefix /opt/gcc --channel conda-forge gxx=16 && \
    micromamba create --yes --prefix /opt/cmake --channel conda-forge cmake=4.4 && \
    rm /opt/gcc/lib/libz.so*
ENV PATH=$PATH:/opt/gcc/bin:/opt/cmake/bin CFLAGS=--sysroot=/ CXXFLAGS=--sysroot=/ \
    CMAKE_LIBRARY_PATH=/opt/gcc/lib

COPY . .
RUN scripts/run --version && deploy/image-root build/tflserve config/models /image

# The daemon, its libraries and the example models. There is no shell.
FROM scratch
COPY --from=build /image /
ENV MODEL_BASE_PATH=/models
USER 65532:65532
EXPOSE 8500 8501
HEALTHCHECK --interval=10s --start-period=5m CMD ["tflserve", "health"]
ENTRYPOINT ["tflserve", "serve", "--host=0.0.0.0"]
