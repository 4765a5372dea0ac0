# ViZDoom's MyWayHome: find the vest in a maze
env_steps: 1M
env:
  id: VizdoomMyWayHome-v1
  kwargs: {frame_skip: 4, screen_resolution: RES_160X120}
memory: {method: gru}
