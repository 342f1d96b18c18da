# From the project's folder: docker build -f examples/kubernetes/Dockerfile -t ringwire-hello .
FROM node:22-bookworm
RUN apt-get update && apt-get install -y --no-install-recommends libibverbs-dev ibverbs-providers
WORKDIR /app
COPY . .
RUN npm ci
USER node
CMD ["node", "dist/examples/hello.js"]
