FROM node:24-bookworm-slim AS build
WORKDIR /app
COPY . .
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM node:24-bookworm-slim
COPY --from=build /app/package.json /app/
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist
RUN ln -s /app/dist/src/main.js /usr/local/bin/talon-imessage && install -d -o node -g node /data /config
USER node
# A talon-imessage.yaml that is mounted here is used. The variables below still win over it.
WORKDIR /config
ENV  TALON_IMESSAGE_LISTEN=0.0.0.0:8787 TALON_IMESSAGE_DATA_DIR=/data
VOLUME /data
EXPOSE 8787
HEALTHCHECK CMD ["node", "-e", "fetch('http://127.0.0.1:8787/readyz').then((r) => process.exit(r.ok ? 0 : 1))"]
ENTRYPOINT ["talon-imessage"]
CMD ["serve"]
