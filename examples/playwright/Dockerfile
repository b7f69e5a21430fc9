FROM docker.io/library/node:22-bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends chromium && rm -rf /var/lib/apt/lists/*
ENV CHROMIUM=/usr/bin/chromium
WORKDIR /shop
COPY . .
RUN npm install
