"""The least that a user could write from the same parts: it runs BERT and OWL-ViT once. Give it PHOTO CAPTION."""

import sys

import torch
from PIL import Image
from transformers import AutoModel, AutoTokenizer, OwlViTForObjectDetection, OwlViTProcessor

BERT, OWL = "google-bert/bert-base-uncased", "google/owlvit-base-patch32"

if __name__ == "__main__":
    photo, caption = Image.open(sys.argv[1]).convert("RGB"), sys.argv[2]
    with torch.no_grad():
        tokens = AutoTokenizer.from_pretrained(BERT, local_files_only=True)(caption, return_tensors="pt")
        AutoModel.from_pretrained(BERT, local_files_only=True)(**tokens)
        inputs = OwlViTProcessor.from_pretrained(OWL, local_files_only=True)(photo, caption, return_tensors="pt")
        found = OwlViTForObjectDetection.from_pretrained(OWL, local_files_only=True)(**inputs)
    print(found.pred_boxes[0, found.logits.argmax()])
