# A whole hub on one GPU server. docs/admin-docker.md is the guide.
name: fracspawner

services:
  hub:
    image: fracspawner-hub
    build:
      context: ..
      dockerfile: compose/Dockerfile
    restart: unless-stopped
    init: true
    # The agents run here. They must see users' processes, and every card.
    pid: host
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu, compute, utility]}
    working_dir: /srv/jupyterhub
    command: [jupyterhub, --config, /etc/jupyterhub/jupyterhub_config.py]
    environment:
      NOTEBOOK_IMAGE: ${NOTEBOOK_IMAGE:?set it in .env}
      USER_PASSWORD: ${USER_PASSWORD:?set it in .env}
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?set it in .env}
    ports:
      - ${LISTEN:-127.0.0.1:8000}:8000
    volumes:
      - /var/run/docker.sock:/var/run/docker.sock
      - ./config:/etc/jupyterhub:ro
      - state:/srv/jupyterhub
      # Users' containers mount parts of this, so its path must be the same on both sides.
      - /var/lib/fracspawner-run:/var/lib/fracspawner-run
    tmpfs:
      - /run/proxy

volumes:
  state:

networks:
  default:
    name: fracspawner
