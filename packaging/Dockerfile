# After `./dev package`: docker build -f packaging/Dockerfile -t penstock build
FROM debian:12-slim
COPY penstock_*.deb /tmp/
RUN dpkg --install /tmp/penstock_*.deb
USER 65534:65534
ENTRYPOINT ["penstock"]
