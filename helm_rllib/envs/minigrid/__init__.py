"""MiniGrid and BabyAI as pixels, with captions."""
