FROM docker.io/library/python:3.13-slim
RUN pip install --no-cache-dir pytest==9.2.0
WORKDIR /shop
COPY . .
