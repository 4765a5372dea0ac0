# P1's figure 6: HELMv2 on the Memory task with other image encoders. P1 names no checkpoints for the two from
# ImageNet. These match its parameter counts.
base: p1-memory
grid:
  memory.image_encoder:
    - clip-rn50
    - clip-vit-b-16
    - timm/resnet34.tv_in1k
    - timm/vit_large_patch16_224.augreg_in21k
  seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29]
